"""The examples, and every Python snippet of the README and the docs, run."""

import re
import runpy
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if SNIPPET.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")  # The page explains it.
@pytest.mark.parametrize(
    "page",
    [PAGES[0], *(pytest.param(page, marks=pytest.mark.thorough) for page in PAGES[1:])],
    ids=lambda page: page.name,
)
def test_snippets(page, tmp_path, monkeypatch):
    """A page's snippets share their names, in order. What they print is finite, and true."""
    monkeypatch.chdir(tmp_path)
    printed = []
    names = {"print": lambda *values: printed.append((sys._getframe(1).f_lineno, values))}
    for snippet in SNIPPET.findall(page.read_text(encoding="utf-8")):
        printed.clear()
        exec(compile(snippet, str(page), "exec"), names)
        assert len(printed) >= snippet.count("print(")
        for line, values in printed:
            assert not re.search(r"\b(nan|NaN|inf)\b", str(values)), values
            if claim := re.search(
                r"# truly (?:about )?(-?[\d.]*\d)", snippet.splitlines()[line - 1]
            ):
                last = np.atleast_2d(values[0])[-1]  # An estimate and the ends of its interval.
                assert abs(np.median(last) - float(claim[1])) < np.ptp(last), values
    pyplot.close("all")


@pytest.mark.filterwarnings("ignore:The predicted total of y")  # Of a few dozen rows.
@pytest.mark.thorough
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script), "--quick"])
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search(r"\d\.\d", printed)
    assert not re.search(r"\bnan\b", printed, re.IGNORECASE)


@pytest.mark.thorough
def test_the_notebook(monkeypatch):
    monkeypatch.setenv("QUICK", "1")
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(ROOT / "examples/calibration_study.ipynb", as_version=4)
    cells = nbclient.NotebookClient(notebook).execute().cells
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 4
