"""Training every member of an ensemble side by side, in TensorFlow.

The graph fixes no size, so it is traced once for each depth and serves every fold, ensemble and batch.
"""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from floodbook._kernels.networks import Activation, Ensemble
from floodbook.messages import progress
from floodbook.parallel import thread_map, threads

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
import tensorflow as tf  # it reads those two as it loads

# One thread for each operation keeps every sum in one order; `thread_map` spreads the rows instead.
with suppress(RuntimeError):  # the user has already started TensorFlow
    tf.config.threading.set_intra_op_parallelism_threads(1)

CACHED_VALUES = 2**18
"""How many hidden units' outputs are computed at once: few enough to stay in the processor's caches."""
PIECE_ROWS = 2**15
EXECUTOR = "SINGLE_THREADED_EXECUTOR"
"""Runs a graph in the calling thread, with no hand-over between operations."""
_tracing = threading.Lock()

MOST_EPOCHS = 1000
LEAST_GAIN = 1e-4
"""A fall in the validation loss smaller than this, as in scikit-learn's networks, does not put off stopping."""
GROWTH, FEWEST_ROWS = 8, 4000


@dataclass(frozen=True, eq=False)
class Rows:
    """Examples, and how much each counts for each member."""

    matrix: np.ndarray
    """Float32, a row for each example."""
    labels: np.ndarray
    weights: np.ndarray
    """A row for each member and a column for each example."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Rows":
        return Rows(self.matrix[chosen], self.labels[chosen], self.weights[:, chosen])


def cross_entropy(
    ensemble: Ensemble, parameters: np.ndarray, members: np.ndarray, rows: Rows, gradient: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean loss of these members at these parameters (a row for each), and its gradient if asked for."""
    with _tracing, tf.experimental.function_executor_type(EXECUTOR):
        graph = _graph(len(ensemble.sizes) - 1, ensemble.activation, gradient)
    step = max(CACHED_VALUES // (len(members) * sum(ensemble.sizes[1:])), 64)
    sizes = tf.constant(np.array([step, *ensemble.sizes], np.int32))

    def evaluate(first: int) -> np.ndarray:
        piece = rows[first : first + PIECE_ROWS]
        arrays = parameters, piece.matrix, piece.labels, piece.weights[members]
        with tf.experimental.function_executor_type(EXECUTOR):
            return graph(*(tf.constant(np.asarray(array, np.float32)) for array in arrays), sizes).numpy()

    sums = sum(thread_map(evaluate, range(0, len(rows), PIECE_ROWS)), np.zeros((1, 1)))
    means = sums[:, 1:] / np.maximum(sums[:, :1], 1e-30)
    return means[:, 0], means[:, 1:]


@cache
def _graph(depth: int, activation: Activation, gradient: bool) -> Any:
    """The function that gives, in a row for each member, the sums of the weights, the losses and the gradients."""

    def sums(parameters: Any, matrix: Any, labels: Any, weights: Any, shape: Any) -> Any:
        step, *sizes = tf.unstack(shape)
        layers, members = _layers(parameters, sizes), tf.shape(parameters)[0]

        def add(first: Any, total: Any) -> tuple[Any, Any]:
            some = slice(first, first + step)
            found = _there_and_back(layers, matrix[some], labels[some], weights[:, None, some], activation, gradient)
            return first + step, total + tf.concat([tf.reshape(part, [members, -1]) for part in found], axis=1)

        start, any_shape = (0, tf.zeros([1, 1])), (tf.TensorShape([]), tf.TensorShape([None, None]))
        return tf.while_loop(lambda first, _: first < tf.size(labels), add, start, any_shape, parallel_iterations=1)[1]

    table = tf.TensorSpec([None, None])
    signature = table, table, tf.TensorSpec([None]), table, tf.TensorSpec([depth + 2], tf.int32)
    return tf.function(sums, autograph=False).get_concrete_function(*signature)


def _layers(parameters: Any, sizes: list[Any]) -> list[tuple[Any, Any]]:
    """As `Ensemble.layers`, for sizes that are known only when the graph runs."""
    lengths = [length for inputs, units in pairwise(sizes) for length in (units * inputs, units)]
    parts = tf.split(parameters, tf.stack(lengths), axis=1, num=len(lengths))
    return [
        (tf.reshape(weights, [-1, units, inputs]), biases[:, :, None])
        for (inputs, units), weights, biases in zip(pairwise(sizes), parts[::2], parts[1::2], strict=True)
    ]


def _there_and_back(
    layers: list[tuple[Any, Any]], matrix: Any, labels: Any, counts: Any, activation: Activation, gradient: bool
) -> list[Any]:
    """Back-propagation, on values laid out as (member, unit, row).

    All members share the inputs, so their first layers, biases included, are one large matrix product each way.
    """
    squash, slope = (tf.tanh, tf.raw_ops.TanhGrad) if activation == "tanh" else (tf.sigmoid, tf.raw_ops.SigmoidGrad)
    members, rows, width = tf.shape(counts)[0], tf.size(labels), tf.shape(matrix)[1] + 1
    inputs = tf.concat([matrix, tf.ones([rows, 1])], axis=1)
    first_layers = tf.reshape(tf.concat(layers[0], axis=2), [-1, width])
    total, outputs = tf.reshape(tf.matmul(first_layers, inputs, transpose_b=True), [members, -1, rows]), []
    for weights, biases in layers[1:]:
        outputs.append(squash(total))
        total = weights @ outputs[-1] + biases
    losses = tf.nn.relu(total) - total * labels - tf.math.log(tf.sigmoid(tf.abs(total)))
    sums = [tf.reduce_sum(counts, axis=2), tf.reduce_sum(counts * losses, axis=2)]
    if not gradient:
        return sums
    error = counts * (tf.sigmoid(total) - labels)
    later: list[Any] = []
    for (weights, _), below in zip(layers[:0:-1], outputs[::-1], strict=True):
        later[:0] = tf.matmul(error, below, transpose_b=True), tf.reduce_sum(error, axis=2)
        error = slope(y=below, dy=tf.matmul(weights, error, transpose_a=True))
    first = tf.reshape(tf.reshape(error, [-1, rows]) @ inputs, [members, -1, width])
    return [*sums, first[:, :, :-1], first[:, :, -1], *later]


class ScaledConjugateGradient:
    """Møller's (1993) full-batch method, with the defaults of MATLAB's `trainscg`."""

    patience = 6
    SIGMA, LAMBDA, LEAST_GRADIENT = 5e-5, 5e-7, 1e-6

    def __init__(self, ensemble: Ensemble, rows: Rows) -> None:
        self.ensemble, self.rows = ensemble, rows
        self.parameters = ensemble.parameters.astype(np.float64)
        count = len(self.parameters)
        self.loss, self.gradient = cross_entropy(ensemble, self.parameters, np.arange(count), rows)
        self.direction = -self.gradient
        self.damping, self.curvature = np.full(count, self.LAMBDA), np.zeros(count)
        self.moved, self.epochs = np.ones(count, bool), 0

    def settled(self) -> np.ndarray:
        """Which members can go no further: they are at a minimum, or even the shortest step fails."""
        return (np.linalg.norm(self.gradient, axis=1) < self.LEAST_GRADIENT) | (self.damping > 1e6)

    def advance(self, members: np.ndarray) -> np.ndarray:
        """Try one step for each of these members, and return those that took it."""
        self.epochs += 1
        self._measure_curvature(members[self.moved[members]])
        direction, curvature, damping = self.direction[members], self.curvature[members], self.damping[members]
        damping = np.where(curvature + damping <= 0, -2 * curvature, damping)  # make the Hessian positive
        descent = -np.vecdot(direction, self.gradient[members])
        step = descent / ((curvature + damping) * np.vecdot(direction, direction))
        trial = self.parameters[members] + step[:, None] * direction
        loss, gradient = cross_entropy(self.ensemble, trial, members, self.rows)
        fit = np.nan_to_num(2 * (self.loss[members] - loss) / (step * descent), nan=-1)  # the fall, over that foretold
        raised = damping + (curvature + damping) * (1 - fit)
        self.damping[members] = np.select([fit >= 0.75, fit < 0.25], [damping / 4, raised], damping)
        self.moved[members] = took = fit >= 0
        moved, gradient = members[took], gradient[took]
        memory = np.vecdot(gradient, gradient - self.gradient[moved]) / descent[took]
        restart = self.epochs % self.parameters.shape[1] == 0
        self.direction[moved] = -gradient + (0 if restart else memory[:, None] * direction[took])
        self.parameters[moved], self.loss[moved], self.gradient[moved] = trial[took], loss[took], gradient
        return moved

    def _measure_curvature(self, members: np.ndarray) -> None:
        """The second derivative along each member's direction, from the gradient a short way along it."""
        if len(members):
            unit = self.direction[members] / np.linalg.norm(self.direction[members], axis=1, keepdims=True)
            _, nearby = cross_entropy(self.ensemble, self.parameters[members] + self.SIGMA * unit, members, self.rows)
            self.curvature[members] = np.vecdot(unit, nearby - self.gradient[members]) / self.SIGMA


class Adam:
    """Kingma and Ba's (2015) method, on shuffled batches."""

    patience = 15
    BATCH, MOST_BATCHES = 64, 200

    def __init__(self, ensemble: Ensemble, rows: Rows, rate: float, random: np.random.Generator) -> None:
        self.ensemble, self.rows, self.rate, self.random = ensemble, rows, rate, random
        self.parameters = ensemble.parameters.copy()
        self.mean, self.square = np.zeros((2, *self.parameters.shape), np.float32)
        self.loss, self.steps = np.zeros(len(self.parameters)), 0

    def settled(self) -> np.ndarray:
        """Which members can go no further: those that have diverged."""
        return ~np.isfinite(self.loss)

    def advance(self, members: np.ndarray) -> np.ndarray:
        """Take these members through every row once, and return them."""
        parameters, mean, square = self.parameters[members], self.mean[members], self.square[members]
        batches = min(-(-len(self.rows) // self.BATCH), self.MOST_BATCHES)
        self.loss[members] = 0
        for batch in np.array_split(self.random.permutation(len(self.rows)), batches):
            loss, gradient = cross_entropy(self.ensemble, parameters, members, self.rows[batch])
            gradient = gradient.astype(np.float32)
            self.steps += 1
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            rate = self.rate * (1 - 0.999**self.steps) ** 0.5 / (1 - 0.9**self.steps)
            parameters -= rate * mean / (np.sqrt(square) + 1e-8)
            self.loss[members] += loss / batches
        self.parameters[members], self.mean[members], self.square[members] = parameters, mean, square
        return members


def train_by_scg(ensemble: Ensemble, training: Rows, validation: Rows) -> tuple[Ensemble, pd.DataFrame]:
    """Train on all the rows, which must be shuffled. Where they are many, start from a fit to an eighth of them."""
    if len(training) < GROWTH * FEWEST_ROWS:
        return train(ScaledConjugateGradient(ensemble, training), validation)
    ensemble, earlier = train_by_scg(
        ensemble, *(rows[: max(len(rows) // GROWTH, FEWEST_ROWS)] for rows in (training, validation))
    )
    ensemble, history = train(ScaledConjugateGradient(ensemble, training), validation)
    history["epoch"] += history["member"].map(earlier.groupby("member")["epoch"].max()).fillna(0).astype(int)
    return ensemble, pd.concat([earlier, history], ignore_index=True)


def train(solver: ScaledConjugateGradient | Adam, validation: Rows) -> tuple[Ensemble, pd.DataFrame]:
    """Advance each member until its validation loss stops falling. Return the best weights and each epoch's losses."""
    ensemble, best = solver.ensemble, solver.ensemble.parameters.copy()
    everyone = np.arange(len(best))
    lowest, _ = cross_entropy(ensemble, best, everyone, validation, gradient=False)
    to_beat, failures, records = lowest - LEAST_GAIN, np.zeros(len(best), int), [np.empty((4, 0))]
    epochs = range(1, MOST_EPOCHS + 1)
    for epoch in progress(epochs, "Training networks") if threads() > 1 else epochs:  # folds have a bar of their own
        active = everyone[(failures < solver.patience) & ~solver.settled()]
        if not len(active):
            break
        moved = solver.advance(active)
        if not len(moved):
            continue
        loss, _ = cross_entropy(ensemble, solver.parameters[moved], moved, validation, gradient=False)
        records.append(np.array([moved, np.full(len(moved), epoch), solver.loss[moved], loss]))
        better, gained = loss < lowest[moved], loss < to_beat[moved]
        best[moved[better]], lowest[moved[better]] = solver.parameters[moved[better]], loss[better]
        failures[moved] += 1
        failures[moved[gained]], to_beat[moved[gained]] = 0, loss[gained] - LEAST_GAIN
    history = pd.DataFrame(np.hstack(records).T, columns=["member", "epoch", "training_loss", "validation_loss"])
    return replace(ensemble, parameters=best), history.astype({"member": int, "epoch": int}).assign(
        rows=len(solver.rows)
    )
