site_name: sksgld
theme: material
nav:
  - index.md
  - Jobs:
      - predict.md
      - forecasts.md
      - effects.md
      - explanations.md
      - serving.md
  - Reference:
      - inputs.md
      - calibration.md
      - survival.md
      - torch.md
      - running.md
      - methods.md
      - benchmarks.md
      - api.md
      - upgrading.md
  - contributing.md
validation:
  anchors: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false}
            merge_init_into_class: true
            members_order: source
            show_root_heading: true
            show_source: false
            heading_level: 3
