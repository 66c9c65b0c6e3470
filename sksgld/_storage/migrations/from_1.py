"""From format 1, that of version 0.1, to format 2."""

import numpy as np

from sksgld._utils.saved import Plain, tagged


def _sources(levels: list[list[str] | None]) -> np.ndarray:
    """Format 1 scaled one matrix, in which a category had a column for each level."""
    return np.repeat(np.arange(len(levels)), [len(known or [0]) for known in levels])


def _importances(old: Plain) -> np.ndarray | None:
    """Without the training rows, these stay each column's share of the learned prior variance."""
    if "input_precision" not in old["draws"]:
        return None
    features, variances = old["features"], 1 / old["draws"]["input_precision"].astype(np.float64)
    shares = np.median(variances[:, :, 0], axis=1).mean(0) / old["model"]["input_kinds"].clip(1)
    places = [*features["columns"], *features["indicated"]]
    places += [
        places[item["input"]] for item in features["harmonics"] for _ in range(item["count"])
    ]
    columns = _sources(old["levels"])[places or [0]]
    return np.bincount(columns, shares, len(old["levels"])) / shares.sum()


def _encoder(levels: list[list[str] | None], features: Plain) -> Plain:
    sources = _sources(levels)

    def own(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, Plain]:
        """Return their places in that matrix and among its scaled inputs, and their scaler."""
        places = np.flatnonzero(np.isin(sources, columns))
        inputs = np.flatnonzero(np.isin(features["columns"], places))
        scaler = tagged(
            "Scaler",
            used=np.searchsorted(places, features["columns"][inputs]),
            **{name: features[name][inputs] for name in ("fill", "center", "scale")},
            linear_range=features["linear_range"],
        )
        return places, inputs, {"columns": columns, "scaler": scaler}

    encoders = [
        tagged("Indicators", levels=tuple(known), **own(np.array([number]))[2])
        for number, known in enumerate(levels)
        if known
    ]
    if len(numeric := np.flatnonzero([not known for known in levels])):
        places, inputs, common = own(numeric)
        harmonics = tuple(
            tagged("Harmonics", **item | {"input": int(np.searchsorted(inputs, item["input"]))})
            for item in features["harmonics"]
        )
        empty = np.array([levels[number] is not None for number in numeric])
        indicated = np.searchsorted(places, features["indicated"])
        encoders.append(
            tagged("Numbers", empty=empty, indicated=indicated, harmonics=harmonics, **common)
        )
    return tagged("TableEncoder", encoders=tuple(encoders))


def _response(old: Plain) -> tuple[Plain, int]:
    """Return the response and its number of outputs."""
    spec = old["model"]["likelihood"]
    if spec["family"] == "categorical":
        count = spec["n_classes"]
        gain = min(2 * count**2, 200)
        return tagged("Categorical", n_classes=count, output_gain=gain, step_share=1.0), count
    response = tagged(
        {"gaussian": "Gaussian", "student_t": "StudentT"}[spec["family"]],
        **old["target"],
        **{name: spec[name] for name in ("variance", "prior", "bounds")},
        standardized=old["structure"]["standardize"],
        damping=0.2,
        output_gain=8,
        step_share=1.0,
    )
    return response, len(spec["variance"]) * (2 if spec["bounds"] else 1)


def _model(old: Plain) -> Plain:
    spec, (response, n_outputs) = old["model"], _response(old)
    kinds, scale = spec["input_kinds"], spec["prior_scale"]
    sizes = {"n_inputs": len(kinds), "n_outputs": n_outputs}
    if spec["module"] is None:
        start = np.where(kinds == 0, 1.0, 0.1)
        network = tagged(
            "MLP",
            **sizes,
            hidden=spec["hidden_layer_sizes"],
            activation=spec["activation"],
            input_std=np.sqrt(start / (kinds == 0).sum()).tolist(),
        )
        groups = tuple(
            tagged(
                "InputGroup",
                name=f"harmonic {kind}" if kind else "plain",
                start_variance=variance,
                share=0.0 if kind else 1.0,
            )
            for kind, variance in zip(kinds.tolist(), start.tolist(), strict=True)
        )
        prior = tagged(
            "LayerPrior",
            scale=1.0,
            groups=groups,
            output_gain=response["output_gain"],
            per_unit=scale == "per_unit",
            hidden_gain=10,
            hidden_shape=200,
            input_shape=1,
            output_shape=3,
            bias_shape=1,
            unit_shape=0.5,
            unit_off_scale=0.002,
            unit_in_use_scale=0.05,
        )
    else:
        constants = spec["module_constants"]
        network = tagged("ModuleNetwork", **sizes, factory=spec["module"], constants=constants)
        prior = tagged("BlockPrior", scale=1.0, weights_per_shape=10)
    prior = prior if isinstance(scale, str) else tagged("Prior", scale=scale)
    return tagged("Model", network=network, response=response, prior=prior, embeddings=None)


def _sampler(old: Plain) -> Plain:
    inner = {name: _sampler(v) for name, v in old["params"].items() if isinstance(v, dict)}
    return tagged("SavedSampler", name=old["name"], params=old["params"] | inner)


def migrate(old: Plain) -> Plain:
    steps = old["run"] | {"backend": "torch"}
    structure = {n: tuple(v) if isinstance(v, list) else v for n, v in old["structure"].items()}
    structure["sampler"] = _sampler(steps.pop("sampler"))
    if isinstance(structure["hidden_layer_sizes"], int):
        structure["hidden_layer_sizes"] = (structure["hidden_layer_sizes"],)
    # A warm start may have changed the spacing of the draws, at a step that was not recorded.
    expected = (steps["n_steps"] - steps["burn_in"]) // steps["thin"]
    even = expected == old["draws"]["position"].shape[1]
    fitted = tagged(
        "FittedModel",
        structure=tagged(
            "Structure", **structure, weighting="frequency", categorical_features="from_dtype"
        ),
        encoder=_encoder(old["levels"], old["features"]),
        model=_model(old),
        steps=tagged("Steps", **steps, even_since=steps["burn_in" if even else "n_steps"]),
        diagnostics=tagged("Diagnostics", **old["diagnostics"], fit_check={}),
        importances=_importances(old),
        weighting="frequency",
        class_factors=None,
        recall=None,
        **{name: old[name] for name in ("draws", "chains", "fingerprint")},
    )
    return {"format": 2, "fitted": fitted}
