"""From format 3, that of version 0.3, to format 4."""

import re

import numpy as np

from sksgld._utils.saved import Plain, tagged, type_name

_OLD_SHAPE = "latest_shape_start", "shape_ramp", "min_ties", "passed_share"


def _without(old: Plain, *names: str) -> Plain:
    return {name: value for name, value in old.items() if name not in names}


def _categories(old: Plain) -> Plain:
    """No level had an intercept."""
    seen = old["shares"][old["shares"] > 0]
    used = np.arange(len(seen) if not old["width"] and (len(seen) > 1 or old["raw"]) else 0)
    ones, center = np.ones(len(used)), seen[used] * (not old["raw"])
    scaler = old["scaler"] | {
        "used": used,
        "fill": ones / len(seen),
        "center": center,
        "scale": ones,
    }
    own = {"scaler": scaler, "n_intercepts": 0, "common_share": 1 / (1 + len(seen))}
    return _without(old, "raw") | own


def _indicators(old: Plain) -> Plain:
    """Format 1 scaled each level's indicator on its own, and a new level had none of them."""
    shares, scaler = np.full(len(old["levels"]), 1 / len(old["levels"])), old["scaler"]
    own = {"scaler": scaler | {"fill": 0 * scaler["fill"]}, "shares": shares, "blank_effect": 1.0}
    return old | tagged("Categories", **own, width=0, n_intercepts=0)


def _dates(old: Plain) -> Plain:
    """A day that stood out had its rough effect as an input."""
    dates, seasons, marks = dict(old), [], []
    for days in map(dict, dates.pop("days")):
        marks += [
            tagged("DayValues", unit=days["unit"], values=v, ahead=0) for v in days.pop("effects")
        ]
        seasons.append(_categories(days) | tagged("Season", step="D"))
    dates["outliers"] = dates.pop("strays")
    # Format 2 had all times in UTC.
    dates["clock"] = dates["clock"] or tagged("Clock", zone="UTC", offsets=(0.0, 0.0), plain=True)
    return dates | {
        "seasons": tuple(seasons),
        "marks": tuple(marks),
        "wanders": True,
        "period": None,
    }


def _column(old: Plain, *, apart: bool) -> Plain:
    """Before format 3, all unknown cells of a column had their imputation in common."""
    change = {
        "Categories": _categories,
        "Grades": _categories,
        "Indicators": _indicators,
        "Dates": _dates,
    }
    found: Plain = {"common_share": 0.0} | change.get(type_name(old), dict)(old)
    if "scores" in found:  # No number had curves.
        found |= {"places": (), "scores": tuple(s | tagged("Ranking") for s in found["scores"])}
    return found if apart else found | {"common_share": 1.0}


def _encoder(old: Plain, *, apart: bool) -> Plain:
    encoders = tuple(_column(column, apart=apart) for column in old["encoders"])
    found: Plain = _without(old, "propensity") | {
        "encoders": encoders,
        "time": None,
        "copula": None,
        "slopes": (),
        "words": (),
        "monotone": {},
    }
    if exposure := old["exposure"]:
        empty = dict.fromkeys(("used", "fill", "center", "scale"), np.arange(0))
        found["exposure"] = _without(exposure, "column") | {
            "columns": np.array([exposure["column"]]),
            "scaler": tagged("Scaler", **empty, linear_range=None),
            **dict.fromkeys(("common_share", "center", "scale"), 0.0),
        }
    if propensity := old["propensity"]:
        found |= propensity | tagged("WithPropensities", model=_model(propensity["model"]))
    return found


def _support(old: Plain) -> Plain:
    renamed = tagged("WarpedSupport", uncertain=old["doubted"], warned_chances=old["leaning"])
    return _without(old, "doubted", "leaning") | renamed


def _likelihood(old: Plain) -> Plain:
    if "mean_exposure" in old:
        return old | {"knees": np.full(len(old["scale"]), np.inf)}
    if type_name(old) != "Flexible":
        return old
    stated = np.full((len(old["scale"]), 2), np.nan) if old["stated"] is None else old["stated"]
    supports = tuple(map(_support, old["supports"]))
    return _without(old, *_OLD_SHAPE) | {"stated": stated, "supports": supports}


def _layer_terms(network: Plain, prior: Plain, common: Plain, n_targets: int) -> list[Plain]:
    """One MLP stood for the network and the linear term, and one prior for both."""
    hidden, n_outputs, row = network["hidden"], network["n_outputs"], network["n_inputs"] + 1
    # Without a learned prior, the groups only say how widely new chains start.
    groups = prior.get("groups") or tuple(
        tagged("InputGroup", name="plain", start_variance=std**2, share=0.0)
        for std in network["input_std"]
    )
    common = common | {"groups": groups, "gained": "gains" in prior}
    mlp = tagged(
        "MLP",
        **common,
        n_outputs=n_outputs,
        hidden=hidden,
        activation=network["activation"],
        per_unit=prior.get("per_unit", False),
        hidden_gain=prior.get("hidden_gain", 1.0),
        output_gain=prior.get("output_gain", 1.0),
    )
    n_linear = network["n_linear"] if hidden else n_outputs
    unshrunk = tuple(sorted({place % row for place in prior["wide_weights"]}))
    linear = tagged(
        "Linear", **common, n_outputs=n_linear, unshrunk=unshrunk, n_targets=n_targets, slopes=()
    )
    return [mlp] * bool(hidden) + [linear] * bool(n_linear)


def _gains(old: Plain, network: Plain) -> Plain:
    """A span was the number of a layer, and the first and the end of some of its rows."""
    columns = np.add([network["n_inputs"], *network["hidden"]], 1)
    rows = [network["hidden"][0] + network["n_linear"], *network["hidden"][1:]]
    starts, spans, end = np.cumsum([0, *(rows * columns[:-1])]), [], 0
    for layer, first_row, end_row in old["spans"]:
        start = starts[layer] + first_row * columns[layer]
        spans.append((start, end_row - first_row, end, end := end + columns[layer] - 1))
    return old | {"spans": np.array(spans, dtype=np.int64), "ones": ()}


def _model(old: Plain) -> Plain:
    network, prior, likelihood = old["network"], old["prior"], _likelihood(old["response"])
    common = {"scale": prior["scale"] if type_name(prior) == "Prior" else None}
    if type_name(network) == "MLP":
        n_targets = likelihood.get("n_classes") or len(likelihood["scale"])
        terms = _layer_terms(network, prior, common, n_targets)
    else:
        terms = [network | common]
    if levels := old["embeddings"]:
        own = {"columns": levels["shapes"], "n_heavy_tailed": 0, "intercept_scale": 1.0}
        terms.append(tagged("Embeddings", **own, factors=()))
    gains = _gains(prior["gains"], network) if "gains" in prior else None
    n_inputs = network["n_inputs"]
    return tagged(
        "Model",
        n_inputs=n_inputs,
        terms=tuple(terms),
        likelihood=likelihood,
        gains=gains,
        signs=None,
    )


def _watch(n_columns: int) -> Plain:
    """Nothing was kept of the training rows, so only new levels are noticed."""
    unknown = np.full((3, n_columns), np.nan)
    own = {"ends": unknown[:2], "sizes": unknown, "blank": unknown[0], "new": np.zeros(n_columns)}
    return tagged("Watch", **own, fences=None)


def migrate(old: Plain) -> Plain:
    fitted, model = dict(old["fitted"]), _model(old["fitted"]["model"])
    draws = {n.replace("heeds_ties", "stops_at_ties"): a for n, a in fitted["draws"].items()}
    position = draws["position"]
    if "imputation" not in draws:  # In format 1, an unknown cell widened no prediction.
        draws["imputation"] = np.zeros((*position.shape[:2], model["n_inputs"] + 1), position.dtype)
    if (n_classes := model["likelihood"].get("n_classes")) and fitted["class_factors"] is None:
        fitted["class_factors"] = np.ones(n_classes)  # Format 1 weighted the rows instead.
    # Only the report has the number of rows, and only if they were more than one batch.
    batches = re.search(r"of (\d+) rows", " ".join(fitted["diagnostics"]["approximations"]))
    n_rows = int(batches[1]) if batches else fitted["steps"]["batch_size"]
    encoder = _encoder(fitted["encoder"], apart=fitted.pop("tells_unknowns_apart"))
    fitted |= {"encoder": encoder, "model": model, "draws": draws, "far_tails": ()}
    fitted["watch"] = _watch(sum(len(column["columns"]) for column in encoder["encoders"]))
    fitted["structure"] = fitted["structure"] | {
        "time": None,
        "text_features": (),
        "monotonic_cst": (),
    }
    fitted |= {
        "drift": None,
        "row_numbers": {},
        "diagnostics": fitted["diagnostics"]
        | {"backtest": (), "cuda_graphs": None, "_columns": ()},
    }
    return {"format": 4, "fitted": fitted | {"n_rows": n_rows, "n_listed": n_rows}}
