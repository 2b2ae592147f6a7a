"""The weights of many networks of one shape, and their quick prediction without TensorFlow."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from numba import njit
from scipy.special import expit

Activation = Literal["tanh", "logistic"]
TILE = 256
"""Rows that pass through the networks together, few enough to stay in the processor's first cache."""
_ABOVE = tuple(np.array([1.19405905e-05, 0.0029970464, 0.129680614, 1], np.float32))
_BELOW = tuple(np.array([2.62640921e-07, 0.000245254644, 0.0240024529, 0.463013322, 1], np.float32))


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Feed-forward networks whose one output is the log-odds of flooding."""

    sizes: tuple[int, ...]
    """The width of each layer, from the inputs to the output."""
    activation: Activation
    parameters: np.ndarray
    """Float32, a row for each member: for each layer in turn, its weights (unit by unit) and then its biases."""

    @classmethod
    def start(cls, sizes: tuple[int, ...], activation: Activation, members: int, random: np.random.Generator) -> Self:
        """Random weights by Glorot and Bengio's (2010) rule.

        A logistic unit has a quarter of the slope of tanh and is centred on 1/2. The weights that follow one are made
        four times larger and their biases cancel the 1/2; without that, a deep logistic network does not learn.
        """
        parts = []
        for layer, (inputs, units) in enumerate(pairwise(sizes)):
            weights = random.uniform(-1, 1, (members, units, inputs)) * np.sqrt(6 / (inputs + units))
            if layer == 0:
                biases = random.uniform(-0.5, 0.5, (members, units))
            elif activation == "logistic":
                weights *= 4
                biases = -weights.sum(axis=2) / 2
            else:
                biases = np.zeros((members, units))
            parts += [weights.reshape(members, -1), biases]
        return cls(sizes, activation, np.hstack(parts).astype(np.float32))

    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's weights (member, unit, input) and biases (member, unit, 1)."""
        layers, rest = [], self.parameters
        for inputs, units in pairwise(self.sizes):
            weights, biases, rest = np.split(rest, [units * inputs, units * (inputs + 1)], axis=1)
            layers.append((weights.reshape(-1, units, inputs), biases[:, :, None]))
        return layers

    def log_odds(self, matrix: np.ndarray) -> np.ndarray:
        """Each member's output, with a row for each of the matrix's."""
        columns = np.ascontiguousarray(matrix.T, np.float32)
        return _log_odds(columns, self.parameters, np.array(self.sizes), self.activation == "logistic")

    def pathways(self) -> np.ndarray:
        """The product of each member's weight matrices, with a column for each input (Olden et al. 2004)."""
        product = np.ones((1, 1, 1))
        for weights, _ in reversed(self.layers()):
            product = product @ weights
        return product[:, 0]

    def slopes(self, matrix: np.ndarray) -> np.ndarray:
        """The derivative of the log-odds by each input at each row, averaged over the members."""
        *hidden, (output, _) = self.layers()
        values, steepness = matrix.T.astype(np.float64), []
        for weights, biases in hidden:
            values = (np.tanh if self.activation == "tanh" else expit)(weights @ values + biases)
            steepness.append(1 - values**2 if self.activation == "tanh" else values * (1 - values))
        slopes = output.mT
        for (weights, _), steep in zip(reversed(hidden), reversed(steepness), strict=True):
            slopes = weights.mT @ (slopes * steep)
        return slopes.mean(axis=0).T


# No reassociation, so that a row's result does not depend on its place in a vector register.
@njit(cache=True, nogil=True, fastmath={"contract", "nnan", "nsz"}, error_model="numpy")
def _log_odds(columns: np.ndarray, parameters: np.ndarray, sizes: np.ndarray, logistic: bool) -> np.ndarray:
    rows, width = columns.shape[1], sizes.max()
    result = np.empty((rows, len(parameters)), np.float32)
    inputs = np.zeros((width, TILE), np.float32)
    even, odd = np.zeros((width, TILE), np.float32), np.zeros((width, TILE), np.float32)
    half = np.float32(0.5 if logistic else 1)  # the logistic function is 1/2 + tanh(z/2)/2
    shift = np.float32(1) - half
    for first in range(0, rows, TILE):
        count = min(TILE, rows - first)
        for column in range(sizes[0]):
            for row in range(count):
                inputs[column, row] = columns[column, first + row]
        for member in range(len(parameters)):
            numbers, at, below = parameters[member], 0, inputs
            for layer in range(1, len(sizes)):
                above = odd if layer % 2 else even
                fan, units = sizes[layer - 1], sizes[layer]
                for unit in range(units):
                    total = above[unit]
                    _weighted_sum(below, numbers[at + unit * fan :], fan, numbers[at + units * fan + unit], total)
                    if layer < len(sizes) - 1:
                        for row in range(TILE):
                            total[row] = shift + half * _tanh(half * total[row])
                at, below = at + units * (fan + 1), above
            for row in range(count):
                result[first + row, member] = below[0, row]
    return result


@njit(inline="always")
def _weighted_sum(values: np.ndarray, weights: np.ndarray, count: int, bias: float, total: np.ndarray) -> None:
    for row in range(TILE):
        total[row] = bias
    for k in range(0, count - 3, 4):  # four at a time, for fewer stores
        a, b, c, d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for row in range(TILE):
            total[row] += a * values[k, row] + b * values[k + 1, row] + c * values[k + 2, row] + d * values[k + 3, row]
    for k in range(count - count % 4, count):
        a = weights[k]
        for row in range(TILE):
            total[row] += a * values[k, row]


@njit(inline="always")
def _tanh(x: Any) -> Any:
    """A rational fit within 1e-6 of tanh. With no exponential in it, the compiler can take eight values at once."""
    x = min(max(x, np.float32(-7.5)), np.float32(7.5))
    s = x * x
    above = ((_ABOVE[0] * s + _ABOVE[1]) * s + _ABOVE[2]) * s + _ABOVE[3]
    below = (((_BELOW[0] * s + _BELOW[1]) * s + _BELOW[2]) * s + _BELOW[3]) * s + _BELOW[4]
    return x * above / below
