"""The saved form of a fitted model, and the migrations from every released format.

A migration maps plain data to plain data, with the constants of its own release written out. It
calls no current code, so nothing that is retuned later can reach it.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from sksgld._storage.fitted import FittedModel
from sksgld._utils.saved import from_plain, tagged, to_plain, type_name

Plain = dict[str, Any]

#: Once this format is released, raise it with any change to a `Saved` type's fields or meaning.
FORMAT = 4

#: For each argument that is newer than the first release, the value that acts as that release did.
OLD_BEHAVIOUR: dict[str, object] = {
    "weighting": "frequency",
    "categorical_features": "from_dtype",
    "backend": "torch",
    "bounds": "auto",
    "exposure": None,
    "unshrunk_features": None,
}


def write(fitted: FittedModel) -> Plain:
    """Return built-in types and NumPy arrays (and the user's `module`, if any)."""
    return {"format": FORMAT, "fitted": to_plain(fitted)}


def read(saved: Plain) -> FittedModel:
    """Undo `write` of this or any earlier release."""
    if saved["format"] > FORMAT:
        raise ValueError(
            f"This model was saved in format {saved['format']}, and this version of sksgld reads "
            f"formats up to {FORMAT}. Upgrade sksgld to load it."
        )
    while saved["format"] < FORMAT:
        saved = _MIGRATIONS[saved["format"]](saved)
    return from_plain(saved["fitted"])


def _sources_in_1(levels: list[list[str] | None]) -> np.ndarray:
    """Format 1 scaled one matrix, in which a category had a column for each level."""
    return np.repeat(np.arange(len(levels)), [len(known or [0]) for known in levels])


def _importances_from_1(old: Plain) -> np.ndarray | None:
    """Without the training rows, these stay each column's share of the learned prior variance."""
    if "input_precision" not in old["draws"]:
        return None
    features, variances = old["features"], 1 / old["draws"]["input_precision"].astype(np.float64)
    shares = np.median(variances[:, :, 0], axis=1).mean(0) / old["model"]["input_kinds"].clip(1)
    places = [*features["columns"], *features["indicated"]]
    places += [
        places[item["input"]] for item in features["harmonics"] for _ in range(item["count"])
    ]
    columns = _sources_in_1(old["levels"])[places or [0]]
    return np.bincount(columns, shares, len(old["levels"])) / shares.sum()


def _encoder_from_1(levels: list[list[str] | None], features: Plain) -> Plain:
    sources = _sources_in_1(levels)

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


def _response_from_1(old: Plain) -> tuple[Plain, int]:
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


def _model_from_1(old: Plain) -> Plain:
    spec, (response, n_outputs) = old["model"], _response_from_1(old)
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


def _sampler_from_1(old: Plain) -> Plain:
    inner = {name: _sampler_from_1(v) for name, v in old["params"].items() if isinstance(v, dict)}
    return tagged("SavedSampler", name=old["name"], params=old["params"] | inner)


def _from_1(old: Plain) -> Plain:
    steps = old["run"] | {"backend": "torch"}
    structure = {n: tuple(v) if isinstance(v, list) else v for n, v in old["structure"].items()}
    structure["sampler"] = _sampler_from_1(steps.pop("sampler"))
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
        encoder=_encoder_from_1(old["levels"], old["features"]),
        model=_model_from_1(old),
        steps=tagged("Steps", **steps, even_since=steps["burn_in" if even else "n_steps"]),
        diagnostics=tagged("Diagnostics", **old["diagnostics"], fit_check={}),
        importances=_importances_from_1(old),
        weighting="frequency",
        class_factors=None,
        recall=None,
        **{name: old[name] for name in ("draws", "chains", "fingerprint")},
    )
    return {"format": 2, "fitted": fitted}


def _support_from_2(old: Plain) -> Plain:
    endless = -np.inf, np.inf
    warp = tagged("Warp", unit=np.inf, knees=endless, limits=endless)
    outer, never = (old["low"], old["high"]), (np.inf, np.inf)
    return old | {"warp": warp, "outer": outer, "doubted": endless, "leaning": never}


def _encoder_from_2(old: Plain) -> Plain:
    """Any blank that `fit` saw had an effect of its own, and dates were in UTC."""
    if type_name(old) == "Categories":
        return old | {"blank_effect": 1.0}
    if "indicated" in old:
        old = old | {"blank_effects": np.ones(len(old["indicated"])), "scores": ()}
    if type_name(old) != "Dates":
        return old
    waves = tuple(wave | {"size": 1.0} for wave in old["waves"])
    return old | {"waves": waves, "days": (), "strays": np.empty(0), "clock": None}


def _terms_from_2(model: Plain) -> Plain:
    """No network had a linear term, so gains were on its inputs alone."""
    network, prior = model["network"], model["prior"]
    if type_name(network) == "MLP":
        network = network | {"n_linear": 0}
    if gains := dict(prior.get("gains", {})):
        del gains["start"]
        gains["ceilings"] = np.full(len(gains["terms"]), gains.pop("ceiling"))
        prior = prior | {"gains": gains | {"spans": ((0, 0, network["hidden"][0]),)}}
    return model | {"network": network, "prior": prior | {"wide_weights": (), "wide_scale": 1.0}}


def _from_2(old: Plain) -> Plain:
    names = {"stand_in": "imputation", "squared_pull": "squared_input_gradients"}
    fitted = old["fitted"] | {
        "correlation": None,
        "tells_unknowns_apart": False,
        "follow_up": np.inf,
    }
    for part in ("draws", "chains"):
        fitted[part] = {names.get(name, name): array for name, array in fitted[part].items()}
    response = {n: v for n, v in fitted["model"]["response"].items() if n != "step_share"}
    if type_name(response) == "Flexible":
        response |= {"latest_shape_start": 0.65, "shape_ramp": 0.2, "stated": None}
        response["passed_share"] = 0.0
        response["supports"] = tuple(map(_support_from_2, response["supports"]))
    if type_name(response) == "NegativeBinomial":
        response["mean_exposure"] = 1.0
    fitted["model"] = _terms_from_2(fitted["model"]) | {"response": response}
    arguments = {"bounds": "auto", "exposure": None, "unshrunk_features": ()}
    fitted["structure"] = fitted["structure"] | arguments
    fitted["diagnostics"] = fitted["diagnostics"] | {"assumptions": ()}
    encoders = tuple(map(_encoder_from_2, fitted["encoder"]["encoders"]))
    roles = {"ignored": (), "exposure": None, "unshrunk": (), "propensity": None}
    fitted["encoder"] = fitted["encoder"] | roles | {"encoders": encoders}
    return {"format": 3, "fitted": fitted}


def _encoder_from_3(old: Plain) -> Plain:
    """No level had an intercept. A day that stood out had its rough effect as an input."""
    if "width" in old:
        return old | {"n_intercepts": 0}
    if type_name(old) != "Dates":
        return old
    dates, seasons, marks = dict(old), [], []
    for days in map(dict, dates.pop("days")):
        marks += [
            tagged("DayValues", unit=days["unit"], values=v, ahead=0) for v in days.pop("effects")
        ]
        seasons.append(days | tagged("Season", step="D", n_intercepts=0))
    return dates | {"seasons": tuple(seasons), "marks": tuple(marks)}


def _model_from_3(old: Plain) -> Plain:
    ramp, model = ("latest_shape_start", "shape_ramp"), dict(old)
    model["response"] = {name: v for name, v in old["response"].items() if name not in ramp}
    if "mean_exposure" in old["response"]:
        model["response"]["knees"] = np.full(len(old["response"]["scale"]), np.inf)
    if "gains" in old["prior"]:
        model["prior"] = old["prior"] | {"gains": old["prior"]["gains"] | {"ones": ()}}
    if old["embeddings"]:
        model["embeddings"] = old["embeddings"] | {"n_heavy_tailed": 0, "intercept_scale": 1.0}
    model["likelihood"] = model.pop("response")
    return model


def _from_3(old: Plain) -> Plain:
    fitted, encoder = dict(old["fitted"]), dict(old["fitted"]["encoder"])
    encoder["encoders"] = tuple(map(_encoder_from_3, encoder["encoders"]))
    if exposure := encoder["exposure"]:
        encoder["exposure"] = exposure | {"center": 0.0, "scale": 0.0}
    if propensity := encoder["propensity"]:
        encoder["propensity"] = propensity | {"model": _model_from_3(propensity["model"])}
    # Only the report has the number of rows, and only if they were more than one batch.
    batches = re.search(r"of (\d+) rows", " ".join(fitted["diagnostics"]["approximations"]))
    n_rows = int(batches[1]) if batches else fitted["steps"]["batch_size"]
    fitted |= {
        "encoder": encoder,
        "model": _model_from_3(fitted["model"]),
        "n_rows": n_rows,
        "n_listed": n_rows,
        "far_tails": (),
        "fences": None,
    }
    return {"format": 4, "fitted": fitted}


_MIGRATIONS: dict[int, Callable[[Plain], Plain]] = {1: _from_1, 2: _from_2, 3: _from_3}
