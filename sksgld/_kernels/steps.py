"""Several steps of all chains in one call. `sksgld.samplers` has their twins in torch."""

from typing import NamedTuple

import numpy as np

from sksgld._kernels.compiling import (
    Floats,
    IntegerMatrix,
    Integers,
    PackedMatrix,
    Stack,
    Words,
    entry,
    inner,
)
from sksgld._kernels.metric import (
    PLAIN,
    SQUARED,
    TRANSPOSED,
    Rotations,
    observe,
    rebase,
    rotate,
    take_bases,
)
from sksgld._kernels.posterior import (
    Energy,
    Minibatches,
    add_part,
    begin_gradient,
    end_gradient,
)
from sksgld._kernels.random import cheap_noise
from sksgld._kernels.sharing import add, exchange, give_way

#: The columns of `Stretch.controls`. RATE is a step's weight in the running mean square, and
#: LEARNING says that the metric is to learn from the gradient of the step before.
MULTIPLIER, RATE, LEARNING, SEARCHING, REBASING, N_CONTROLS = range(6)
# The counts in `Stretch.progress`: of a chain's parts, and in the last row of the chains.
_WAITING, _DONE, _BEGUN = range(3)
_ONE, _HALF = np.float32(1), np.float32(0.5)


class Stretch(NamedTuple):
    """The steps to take, and the memory in which one thread takes them."""

    first_step: int
    controls: PackedMatrix
    #: (step, chain, parameter). If it is empty, each chain makes `CheapNoise` from its key.
    noise: Stack
    keys: Words
    #: Zeros that all threads share: a row for each chain, and one more.
    progress: IntegerMatrix
    #: A byte for each parameter, and two numbers.
    words: Words
    spare: PackedMatrix


class Chains(NamedTuple):
    """A sampler's state. Arrays have the chain first, and are empty if the sampler lacks them.

    Without a `step_size` the chains stay where they are, and only their gradients are written.
    """

    position: PackedMatrix
    move: PackedMatrix
    step_size: Floats
    mean_square: PackedMatrix
    scale: PackedMatrix
    floor: PackedMatrix
    rotated_floor: PackedMatrix
    momentum: PackedMatrix
    search_rate: Floats
    friction: np.float32


@inner
def _remember(mean_square: Floats, gradient: Floats, rate: float) -> None:
    for i in range(len(gradient)):
        mean_square[i] += (gradient[i] * gradient[i] - mean_square[i]) * rate


@inner
def _adapt(
    gradient: Floats, chains: Chains, rotations: Rotations, controls: Floats, step: int, chain: int
) -> None:
    rotated = len(chains.momentum) > 0
    if controls[LEARNING] and rotated:
        observe(rotations, chain, gradient)
    elif controls[LEARNING]:
        _remember(chains.mean_square[chain], gradient, controls[RATE])
    if controls[REBASING]:
        rebase(rotations, chain, chains.momentum[chain], chains.mean_square[chain])
    if controls[REBASING] or (rotated and step == 0):
        take_bases(rotations, chain)
        rotate(rotations, chain, SQUARED, chains.floor[chain], chains.rotated_floor[chain])


@inner
def _sgld(gradient: Floats, noise: Floats, chains: Chains, controls: Floats, chain: int) -> None:
    position, scale = chains.position[chain], chains.scale[chain]
    size = chains.step_size[chain] * controls[MULTIPLIER]
    noise_std = np.sqrt(size + size)
    for i in range(len(position)):
        position[i] += scale[i] * (noise_std * noise[i] - size * scale[i] * gradient[i])


@inner
def _sghmc(gradient: Floats, noise: Floats, chains: Chains, controls: Floats, chain: int) -> None:
    """Replace the `gradient` by the move. Both are in the metric's bases."""
    momentum, floor = chains.momentum[chain], chains.rotated_floor[chain]
    mean_square, search_rate = chains.mean_square[chain], chains.search_rate[chain]
    half_time = np.sqrt(chains.step_size[chain] * controls[MULTIPLIER] * _HALF)
    kept, searching = _ONE - chains.friction, controls[SEARCHING] > 0
    noise_std = np.sqrt(_ONE - kept * kept)
    _remember(mean_square, gradient, controls[RATE])
    for i in range(len(gradient)):
        scale = _ONE / np.sqrt(mean_square[i] + floor[i])
        stride = (np.sqrt((scale + search_rate) * scale) if searching else scale) * half_time
        kicked = momentum[i] - (stride + stride) * gradient[i]
        momentum[i] = after = kept * kicked + noise_std * noise[i]
        gradient[i] = (kicked + after) * stride


@inner
def _move(
    gradient: Floats, chains: Chains, rotations: Rotations, stretch: Stretch, step: int, chain: int
) -> None:
    noise, rotated, controls = stretch.spare[0], stretch.spare[1], stretch.controls[step]
    if len(stretch.noise):
        noise = stretch.noise[step, chain]
    else:
        cheap_noise(stretch.keys[chain], stretch.first_step + step, stretch.words, noise)
    if not len(chains.momentum):
        _sgld(gradient, noise, chains, controls, chain)
        return
    position, move = chains.position[chain], chains.move[chain]
    rotate(rotations, chain, PLAIN, gradient, rotated)
    _sghmc(rotated, noise, chains, controls, chain)
    rotate(rotations, chain, TRANSPOSED, rotated, move)
    for i in range(len(position)):
        position[i] += move[i]


@inner
def _take_parts(
    energy: Energy, batches: Minibatches, braking: bool, counts: Integers, chain: int
) -> None:
    """Work on the parts of a chain's batch until none is waiting."""
    n_parts = energy.part_gradients.shape[1]
    waiting = add(counts, _WAITING, -1)
    while waiting > 0:
        step = add(counts, _DONE, 0) // n_parts
        add_part(energy, chain, n_parts - waiting, batches, step, braking)
        add(counts, _DONE, 1)
        waiting = add(counts, _WAITING, -1)


@entry
def advance(
    energy: Energy, batches: Minibatches, chains: Chains, rotations: Rotations, stretch: Stretch
) -> None:
    """Step the chains by SGHMC if they have momentum, or else by SGLD.

    Any number of threads may call it at once. Each takes whole chains, whose state then stays in
    its core's cache. When none is left, it helps with the parts of the others' batches.
    """
    progress, (n_chains, n_parts, _) = stretch.progress, energy.part_gradients.shape
    braking, overall = bool(len(chains.move) > 0 and batches.factor > 1), progress[n_chains]
    chain = add(overall, _BEGUN, 1)
    while chain < n_chains:
        gradient, counts = energy.gradient[chain], progress[chain]
        for step in range(len(stretch.controls)):
            _adapt(gradient, chains, rotations, stretch.controls[step], step, chain)
            begin_gradient(energy, chain, chains.position, chains.move)
            exchange(counts, _WAITING, n_parts)
            _take_parts(energy, batches, braking, counts, chain)
            while add(counts, _DONE, 0) < (step + 1) * n_parts:
                give_way()
            end_gradient(energy, chain, chains.position[chain])
            if len(chains.step_size):
                _move(gradient, chains, rotations, stretch, step, chain)
        add(overall, _DONE, 1)
        chain = add(overall, _BEGUN, 1)
    while add(overall, _DONE, 0) < n_chains:
        chain = (chain + 1) % n_chains
        _take_parts(energy, batches, braking, progress[chain], chain)
        give_way()
