"""Several steps of some chains in one call. `sksgld.samplers` has their twins in torch."""

import math
from typing import NamedTuple

import numpy as np

from sksgld._fused.kernels.compiling import (
    Floats,
    PackedMatrix,
    Stack,
    Words,
    entry,
    inner,
    spliced,
)
from sksgld._fused.kernels.metric import Rotations, observe, rotate, take_bases
from sksgld._fused.kernels.posterior import Energy, Minibatches, differentiate_energy

#: The columns of `Stretch.controls`. RATE is a step's weight in the running mean square, and
#: LEARNING says that the metric is to learn from the gradient of the step before.
MULTIPLIER, RATE, LEARNING, SEARCHING = range(4)
# SplitMix64 (Steele, Lea & Flood 2014), whose n-th number needs none of those before it.
_GOLDEN, _FIRST_MIX, _SECOND_MIX = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_ONE, _HALF, _SPACING = map(np.float32, (1, 0.5, math.sqrt(12 / (256**2 - 1))))


class Stretch(NamedTuple):
    """The steps to take, and the memory in which one thread takes them."""

    first_step: int
    controls: PackedMatrix
    #: (step, chain, parameter). If it is empty, each chain makes `CheapNoise` from its key.
    noise: Stack
    keys: Words
    #: A byte for each parameter, and three numbers.
    words: Words
    spare: PackedMatrix


class Chains(NamedTuple):
    """A sampler's state. Arrays have the chain first; SGLD has no momentum, move or search."""

    position: PackedMatrix
    step_size: Floats
    mean_square: PackedMatrix
    scale: PackedMatrix
    floor: PackedMatrix
    momentum: PackedMatrix
    move: PackedMatrix
    search_rate: Floats
    friction: np.float32


@spliced
def _noise(stretch: Stretch, step: int, chain: int, out: Floats) -> None:
    if len(stretch.noise):
        for i in range(len(out)):
            out[i] = stretch.noise[step, chain, i]
        return
    words = stretch.words
    state = stretch.keys[chain] + np.uint64((stretch.first_step + step) * len(words)) * _GOLDEN
    for i in range(len(words)):
        state += _GOLDEN
        mixed = (state ^ (state >> np.uint64(30))) * _FIRST_MIX
        mixed = (mixed ^ (mixed >> np.uint64(27))) * _SECOND_MIX
        words[i] = mixed ^ (mixed >> np.uint64(31))
    numbers = words.view(np.int8)
    for i in range(len(out)):
        out[i] = (np.float32(numbers[i]) + _HALF) * _SPACING


@inner
def _remember(mean_square: Floats, gradient: Floats, rate: float) -> None:
    for i in range(len(gradient)):
        mean_square[i] += (gradient[i] * gradient[i] - mean_square[i]) * rate


@spliced
def _sgld(energy: Energy, chains: Chains, stretch: Stretch, step: int, chain: int) -> None:
    position, gradient, scale = chains.position[chain], energy.gradient[chain], chains.scale[chain]
    size = chains.step_size[chain] * stretch.controls[step, MULTIPLIER]
    noise, noise_std = stretch.spare[0], np.sqrt(size + size)
    for i in range(len(position)):
        position[i] += scale[i] * (noise_std * noise[i] - size * scale[i] * gradient[i])


@spliced
def _sghmc(
    energy: Energy, chains: Chains, rotations: Rotations, stretch: Stretch, step: int, chain: int
) -> None:
    position, momentum, floor = chains.position[chain], chains.momentum[chain], stretch.spare[2]
    noise, move, controls = stretch.spare[0], stretch.spare[1], stretch.controls[step]
    mean_square, search_rate = chains.mean_square[chain], chains.search_rate[chain]
    half_time = np.sqrt(chains.step_size[chain] * controls[MULTIPLIER] * _HALF)
    kept, searching = _ONE - chains.friction, controls[SEARCHING] > 0
    noise_std = np.sqrt(_ONE - kept * kept)
    rotate(rotations, rotations.own[0], energy.gradient[chain], move)
    _remember(mean_square, move, controls[RATE])
    for i in range(len(move)):  # `move` holds the rotated gradient, until it is replaced.
        scale = _ONE / np.sqrt(mean_square[i] + floor[i])
        stride = (np.sqrt((scale + search_rate) * scale) if searching else scale) * half_time
        kicked = momentum[i] - (stride + stride) * move[i]
        momentum[i] = after = kept * kicked + noise_std * noise[i]
        move[i] = (kicked + after) * stride
    move = chains.move[chain]
    rotate(rotations, rotations.own[1], stretch.spare[1], move)
    for i in range(len(position)):
        position[i] += move[i]


@entry
def advance(
    energy: Energy,
    batches: Minibatches,
    chains: Chains,
    rotations: Rotations,
    stretch: Stretch,
    first: int,
    end: int,
) -> None:
    """Step the chains from `first` to `end`: by SGHMC if they have momentum, or else by SGLD."""
    with_momentum = len(chains.momentum) > 0
    for chain in range(first, end):
        if with_momentum:
            take_bases(rotations, chain)
            rotate(rotations, rotations.own[2], chains.floor[chain], stretch.spare[2])
        for step, controls in enumerate(stretch.controls):
            if controls[LEARNING] and with_momentum:
                observe(rotations, chain, energy.gradient[chain])
            elif controls[LEARNING]:
                _remember(chains.mean_square[chain], energy.gradient[chain], controls[RATE])
            differentiate_energy(energy, batches, step, chains.position, chains.move, chain)
            _noise(stretch, step, chain, stretch.spare[0])
            if with_momentum:
                _sghmc(energy, chains, rotations, stretch, step, chain)
            else:
                _sgld(energy, chains, stretch, step, chain)
