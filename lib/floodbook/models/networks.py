"""An ensemble of neural networks, trained together, and what its weights say about each factor."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, ValidationError
from scipy.special import expit
from sklearn.base import clone

from floodbook._kernels.networks import Activation, Ensemble
from floodbook.models.base import Classifier, ModelError, Seed, Table
from floodbook.models.encoding import FactorEncoder, fitted_encoder

BLOCK_ROWS = 4096
MOST_WEIGHTS = 5_000_000
STAND_IN_MEMBERS = 3
VALIDATION_EVERY = 5
NEIGHBOURS = 5


class _Limits(BaseModel):
    members: int = Field(ge=1, le=1000)
    hidden: list[Annotated[int, Field(ge=1, le=1024)]] = Field(min_length=1, max_length=32)
    activation: Activation
    solver: Literal["scg", "adam"]
    learning_rate: float = Field(gt=0, le=1)
    smote: bool


class NetworkEnsemble(Classifier):
    """Feed-forward networks, each trained on its own bootstrap sample. The score is the median of their outputs.

    A fifth of the rows is set aside before anything is resampled. Each member stops when its loss on them stops
    falling, and keeps its best weights. Only `fit` needs TensorFlow.

    Parameters
    ----------
    members : int
        How many networks.
    hidden : int or list of int
        The width of each hidden layer.
    activation : {"tanh", "logistic"}
        The hidden units' function.
    solver : {"scg", "adam"}
        The scaled conjugate gradient; or Adam, which suits deep networks.
    learning_rate : float
        Adam's step.
    smote : bool
        Whether to add synthetic rows to the rarer class. Balanced rows get none.
    random_state : int, optional
        The seed of the resampling and the starting weights. None acts as 0.

    Attributes
    ----------
    history_ : DataFrame
        A row for each step: `member`, `epoch`, `training_loss`, `validation_loss`, `rows` trained on.
    parameters_ : dict
        Those that had a say in the fit.
    counts_ : dict
        How many `training`, `synthetic` and `validation` rows there were.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hand": [0, 1, 2, 3, 8, 12, 20, 30], "slope": [1, 0, 2, 6, 3, 9, 5, 12]})
    >>> y = [1, 1, 1, 1, 0, 0, 0, 0]
    >>> score, spread = fb.NetworkEnsemble(members=5).fit(X, y).predict_spread(X)
    >>> bool(score[0] > score[7])
    True
    """

    def __init__(
        self,
        members: int = 50,
        hidden: int | Sequence[int] = (10,),
        activation: Activation = "tanh",
        solver: Literal["scg", "adam"] = "scg",
        learning_rate: float = 0.001,
        smote: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.members = members
        self.hidden = hidden
        self.activation = activation
        self.solver = solver
        self.learning_rate = learning_rate
        self.smote = smote
        self.random_state = random_state

    def _fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        """Split, oversample, bootstrap and train."""
        given, random = self._checked(), np.random.default_rng(self._seed)
        self.parameters_ = given.model_dump(exclude={"learning_rate"} if given.solver == "scg" else None)
        self.encoder_ = fitted_encoder(X, "standard")
        sizes = (len(self.encoder_.columns_), *given.hidden, 1)
        if given.members * np.dot(sizes[:-1], sizes[1:]) > MOST_WEIGHTS:
            raise ModelError(f"The networks would have over {MOST_WEIGHTS:,} weights. Lower `members` or `hidden`.")
        from floodbook.models.network_training import Adam, Rows, train, train_by_scg

        everything, y = self.encoder_.encode(X), np.asarray(y, np.int8)
        kept, held = split(y, random)
        matrix, labels = everything[kept], y[kept]
        if given.smote:
            matrix, labels = oversample(matrix, labels, self.encoder_, random)
        self.counts_ = {"training": len(kept), "synthetic": len(labels) - len(kept), "validation": len(held)}
        training = Rows(matrix, labels, bootstrap(len(labels), given.members, random))
        weights = matching_weights(y[held], labels.mean())
        validation = Rows(everything[held], y[held], np.broadcast_to(weights, (given.members, len(held))))
        start = Ensemble.start(sizes, given.activation, given.members, random)
        start.layers()[0][0][..., ~matrix.any(axis=0)] = 0  # training cannot move these weights from their start
        if given.solver == "scg":
            self.ensemble_, self.history_ = train_by_scg(start, training, validation)
        else:
            self.ensemble_, self.history_ = train(Adam(start, training, given.learning_rate, random), validation)

    @property
    def has_spread(self) -> bool:
        """Unless there is one network."""
        return self.members > 1

    def stand_in(self) -> Self:
        """An unfitted ensemble of a few members, which ranks cells much as this one does."""
        return clone(self).set_params(members=min(self.members, STAND_IN_MEMBERS))

    def _score(self, X: pd.DataFrame) -> np.ndarray:
        """The median of the members' outputs."""
        return self._quantiles(X, [0.5])[0]

    def predict_spread(self, X: Table) -> tuple[np.ndarray, np.ndarray]:
        """The median, and half the range of the middle 68% of members, which stands for their standard deviation."""
        low, median, high = self._quantiles(self._table(X), [0.16, 0.5, 0.84])
        return median, (high - low) / 2

    def importance(self) -> pd.DataFrame:
        """Olden's importance, which the Ontario study calls CNPS: the product of a member's weight matrices.

        A row for each input, best first: `factor`, `input`; the members' median `importance`, and their 5th and 95th
        percentiles `low` and `high`; its `share` of all inputs' sizes; `consistency`, the share of members that agree
        in sign; `stability`, the smallest size over the largest; and the CNPS `rank`, by consistency, then stability.
        """
        strengths = self.ensemble_.pathways()
        low, median, high = np.quantile(strengths, [0.05, 0.5, 0.95], axis=0)
        table = pd.DataFrame({"factor": self.encoder_.sources_, "input": self.encoder_.columns_}).assign(
            importance=median,
            low=low,
            high=high,
            share=np.abs(median) / np.abs(median).sum(),
            consistency=np.maximum((strengths > 0).mean(axis=0), (strengths < 0).mean(axis=0)),
            stability=np.abs(strengths).min(axis=0) / np.maximum(np.abs(strengths).max(axis=0), 1e-30),
        )
        table = table.sort_values(["consistency", "stability", "share"], ascending=False, ignore_index=True)
        if self.members == 1:  # one network cannot show a spread
            table[["low", "high", "consistency", "stability"]] = np.nan
        return table.assign(rank=table.index + 1)

    def factor_shares(self) -> pd.DataFrame:
        """Each `factor`'s `share` of Olden's importance, summed over its `inputs`, largest first.

        Classes and aspect have several inputs, and so more weights in which a share can gather by chance.
        """
        shares = self.importance().groupby("factor", as_index=False)["share"].agg(share="sum", inputs="size")
        return shares.sort_values("share", ascending=False, ignore_index=True)

    def generalised_weights(self, X: Table) -> pd.DataFrame:
        """The derivative of the log-odds by each standardised input, at each row, averaged over the members."""
        table = self._table(X)
        matrix = self.encoder_.encode(table)
        slopes = [self.ensemble_.slopes(block) for block in np.array_split(matrix, len(matrix) // 512 + 1)]
        return pd.DataFrame(np.vstack(slopes), table.index, self.encoder_.columns_)

    def _quantiles(self, X: pd.DataFrame, shares: list[float]) -> np.ndarray:
        """Sort the members' log-odds, so that only the few on either side of a quantile need become chances."""
        matrix = self.encoder_.encode(X)
        places = np.array(shares) * (len(self.ensemble_.parameters) - 1)
        sides = np.array([np.floor(places), np.ceil(places)], int)
        picked = np.empty((*sides.shape, len(matrix)), np.float32)
        for first in range(0, len(matrix), BLOCK_ROWS):
            log_odds = self.ensemble_.log_odds(matrix[first : first + BLOCK_ROWS])
            log_odds.sort(axis=1)
            picked[..., first : first + BLOCK_ROWS] = log_odds.T[sides]
        below, above = expit(picked, dtype=np.float64)
        return below + (places % 1)[:, None] * (above - below)

    def check_parameters(self) -> None:
        """Refuse values outside `_Limits`."""
        self._checked()

    def _checked(self) -> _Limits:
        hidden = [self.hidden] if isinstance(self.hidden, int | np.integer) else self.hidden
        try:
            return _Limits.model_validate(self.get_params(deep=False) | {"hidden": hidden})
        except ValidationError as error:
            problems = [f"{each['loc'][0]} is {each['input']!r}: {each['msg']}." for each in error.errors()]
            raise ModelError("\n".join(problems)) from None


def split(labels: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The training rows and the validation rows (a fifth of each class), each in random order."""
    order = random.permutation(len(labels))
    held = np.zeros(len(labels), bool)
    for label in (0, 1):
        held[np.flatnonzero(labels[order] == label)[1::VALIDATION_EVERY]] = True
    return order[~held], order[held]


def oversample(
    matrix: np.ndarray, labels: np.ndarray, encoder: FactorEncoder, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Add a quarter as many rows again to the rarer class by SMOTE (Chawla et al. 2002), but never pass parity.

    A new row takes its classes, and whether it is flat, from the nearer of its two parents. The result is shuffled.
    """
    counts = np.bincount(labels, minlength=2)
    rare, extra = int(counts.argmin()), min(len(labels) // 4, int(np.ptp(counts)))
    if extra == 0 or counts[rare] < 2:
        return matrix, labels
    from imblearn.over_sampling import SMOTE

    smote = SMOTE(
        sampling_strategy={rare: counts[rare] + extra},
        k_neighbors=min(NEIGHBOURS, counts[rare] - 1),
        random_state=random.integers(2**31),
    )
    matrix, labels = smote.fit_resample(matrix, labels)
    new = matrix[-extra:]
    for name in encoder.factors_:
        columns, kind = np.flatnonzero(np.array(encoder.sources_) == name), encoder.descriptions_[name].kind
        if kind == "class":
            new[:, columns] = np.eye(len(columns))[new[:, columns].argmax(axis=1)]
        elif kind == "circular":
            flat = new[:, columns[-1:]] > 0.5
            new[:, columns] = np.where(flat, [0, 0, 1], new[:, columns] * [1, 1, 0])
    order = random.permutation(len(labels))
    return matrix[order], labels[order]


def bootstrap(rows: int, members: int, random: np.random.Generator) -> np.ndarray:
    """How often each member draws each row. A lone network gains nothing by resampling, and takes each row once."""
    counts = np.ones((members, rows), np.uint8)
    for member in counts if members > 1 else []:
        member[:] = np.bincount(random.integers(rows, size=rows), minlength=rows)
    return counts


def matching_weights(labels: np.ndarray, flooded_share: float) -> np.ndarray:
    """Weights that give these rows the training rows' share of floods, so that their losses can be compared."""
    shares = np.array([1 - flooded_share, flooded_share])
    return (shares / np.maximum(np.bincount(labels, minlength=2), 1))[labels].astype(np.float32)
