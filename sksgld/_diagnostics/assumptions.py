"""What a fit read from the data and then relied on, in plain words."""

import math
from collections.abc import Iterator
from typing import Any

from sksgld._model.likelihoods.base import Likelihood
from sksgld._model.likelihoods.flexible.likelihood import Flexible
from sksgld._model.likelihoods.support import Support
from sksgld._table.training_rows import TrainingRows


def _ends(name: str, support: Support, *, stated: bool) -> Iterator[str]:
    for side, (word, end) in enumerate([("floor", support.low), ("ceiling", support.high)]):
        if math.isfinite(doubted := support.doubted[side]):
            yield f"{name} may have a {word} at {doubted:.6g}, where rows tie; some draws heed it"
        if math.isfinite(end) and not stated:
            reason = "rows pile up there" if end != support.outer[side] else "it keeps its sign"
            yield f"{name} has a {word} at {end:.6g}, since {reason}"


def _of_target(name: str, support: Support, *, stated: bool) -> Iterator[str]:
    if support.step == 1 and support.origin % 1 == 0:
        yield f"{name} is whole numbers"
    elif support.step:
        yield f"{name} goes in steps of {support.step:.6g}"
    yield from _ends(name, support, stated=stated)
    if support.warp.curved:
        unit, knee = support.warp.unit, max(support.warp.knees, key=abs)
        yield (
            f"{name} is on a log scale from a size of about {unit:.2g}, and on a straight one "
            f"again beyond {knee:.3g}"
        )


def list_assumptions(likelihood: Likelihood, training: TrainingRows, names: Any) -> tuple[str, ...]:
    """Return one sentence for each guess about y, the rows and the columns of those `names`."""
    found: list[str] = []
    evidence = training.evidence
    if isinstance(likelihood, Flexible):
        for j, support in enumerate(likelihood.supports):
            name = f"target {j}" if likelihood.n_targets > 1 else "y"
            found += _of_target(name, support, stated=likelihood.is_stated)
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
