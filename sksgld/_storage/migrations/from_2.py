"""From format 2, that of version 0.2, to format 3."""

import numpy as np

from sksgld._utils.saved import Plain, tagged, type_name


def _support(old: Plain) -> Plain:
    endless = -np.inf, np.inf
    warp = tagged("Warp", unit=np.inf, knees=endless, limits=endless)
    outer, never = (old["low"], old["high"]), (np.inf, np.inf)
    return old | {"warp": warp, "outer": outer, "doubted": endless, "leaning": never}


def _encoder(old: Plain) -> Plain:
    """Any blank that `fit` saw had an effect of its own, and dates were in UTC."""
    if type_name(old) == "Categories":
        return old | {"blank_effect": 1.0}
    if "indicated" in old:
        old = old | {"blank_effects": np.ones(len(old["indicated"])), "scores": ()}
    if type_name(old) != "Dates":
        return old
    waves = tuple(wave | {"size": 1.0} for wave in old["waves"])
    return old | {"waves": waves, "days": (), "strays": np.empty(0), "clock": None}


def _terms(model: Plain) -> Plain:
    """No network had a linear term, so gains were on its inputs alone."""
    network, prior = model["network"], model["prior"]
    if type_name(network) == "MLP":
        network = network | {"n_linear": 0}
    if gains := dict(prior.get("gains", {})):
        del gains["start"]
        gains["ceilings"] = np.full(len(gains["terms"]), gains.pop("ceiling"))
        prior = prior | {"gains": gains | {"spans": ((0, 0, network["hidden"][0]),)}}
    return model | {"network": network, "prior": prior | {"wide_weights": (), "wide_scale": 1.0}}


def migrate(old: Plain) -> Plain:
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
        response["supports"] = tuple(map(_support, response["supports"]))
    if type_name(response) == "NegativeBinomial":
        response["mean_exposure"] = 1.0
    fitted["model"] = _terms(fitted["model"]) | {"response": response}
    arguments = {"bounds": "auto", "exposure": None, "unshrunk_features": ()}
    fitted["structure"] = fitted["structure"] | arguments
    fitted["diagnostics"] = fitted["diagnostics"] | {"assumptions": ()}
    encoders = tuple(map(_encoder, fitted["encoder"]["encoders"]))
    roles = {"ignored": (), "exposure": None, "unshrunk": (), "propensity": None}
    fitted["encoder"] = fitted["encoder"] | roles | {"encoders": encoders}
    return {"format": 3, "fitted": fitted}
