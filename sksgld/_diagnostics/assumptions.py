"""What a fit read from the data and then relied on, in plain words."""

import math
from typing import Any

from sksgld._model.likelihoods.base import Likelihood
from sksgld._table.encoding import TableEncoder
from sksgld._table.training_rows import TrainingRows


def list_assumptions(likelihood: Likelihood, training: TrainingRows, names: Any) -> tuple[str, ...]:
    """Return one sentence for each guess about y, the rows and the columns of those `names`."""
    found, evidence = likelihood.assumptions(), training.evidence
    if math.isfinite(last := training.observed.follow_up):
        found.append(f"y was followed up to {last:.6g}; its distribution past that is a guess")
    if evidence.n_copies:
        found.append(
            f"{evidence.n_copies} row(s) that repeat others were taken for copies, and not for new "
            "observations"
        )
    if (exposure := training.encoder.exposure) and exposure.scale:
        found.append(
            f"the rate goes with the exposure, column {exposure.name!r}, so that is an input too, "
            "and counts need not be in proportion to it"
        )
    for encoder in training.encoder.encoders:
        found += [f"column {names[encoder.columns[0]]!r} {text}" for text in encoder.assumptions()]
    return tuple(found)


def list_readings(encoder: TableEncoder, names: list[Any]) -> tuple[tuple[Any, str], ...]:
    """Return each raw column's name, and how it was read."""
    found = {n: own.kind for own in encoder.encoders for n in own.columns.tolist()}
    found |= {int(own.columns[0]): "tags" for own in encoder.texts if own.separators}
    for words in encoder.words:
        if found[words.source] == "category":
            found[words.source] += f", and its {'tags' if words.separators else 'words'}"
    found |= {
        int(own.columns[0]): "unused, as a key or as text that says nothing of y"
        for own in encoder.texts
        if own.unused
    }
    if encoder.exposure:
        found[int(encoder.exposure.columns[0])] = "exposure"
    return tuple((name, found[number]) for number, name in enumerate(names))
