"""The setting `ratings`, and a file of AHP judgements."""

from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from floodbook.catalogue import Factor, meant_factor
from floodbook.io.sources import Settings, Source
from floodbook.messages import FloodbookError


class Rating(Settings):
    """A factor's classes and their ranks. A bare `as_is` stands for `{ranks: as_is}`."""

    breaks: list[float] | None = None
    """The rising bounds between classes, in the factor's unit. A value on a break belongs to the class above it."""
    ranks: list[float] | dict[str, float] | Literal["as_is"] | None = None
    """From the lowest values up, or by class code or name; `as_is` for a raster of ranks. Higher is more prone."""

    @model_validator(mode="before")
    @classmethod
    def _from_bare_word(cls, given: Any) -> Any:
        return {"ranks": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _refuse_faults(self) -> Self:
        from floodbook.breaks import rating_fault

        if fault := rating_fault(self.breaks, self.ranks):
            raise ValueError(fault)
        return self


class Judgements(Source):
    """A file of AHP judgements. What it held is kept with a run's settings, so that a run never needs it again."""

    pairs: dict[str, dict[str, float]] = Field(default_factory=dict)
    """Its matrix, by row and column, under the file's own names."""


def settling_kinds(ratings: dict[str, Rating], info: ValidationInfo) -> dict[str, Rating]:
    """A study's ratings, once each rated layer that states no `kind` has the one that its rating implies."""
    layers = info.data.get("layers", {})
    for written, rating in ratings.items():
        name = meant_factor(written, layers)
        if name and not layers[name].kind and (rating.ranks == "as_is" or Factor.named(name).kind == "continuous"):
            layers[name] = layers[name].model_copy(update={"kind": "continuous" if rating.breaks else "class"})
    return ratings


def with_judgements(models: dict[str, dict[str, Any]], info: ValidationInfo) -> dict[str, dict[str, Any]]:
    """A study's models, with any file that `ahp.matrix` names as `Judgements`."""
    given = models.get("ahp", {}).get("matrix")
    if not (isinstance(given, str) or (isinstance(given, dict) and "path" in given)):
        return models
    try:
        file = Judgements.model_validate(given, context=info.context)
        if info.context or not file.pairs:
            from floodbook.io.judgements import read_judgements

            file = file.model_copy(update={"pairs": read_judgements(file, factors=()).to_dict("index")})
    except FloodbookError as error:
        raise ValueError(f"ahp.matrix: {error}") from None
    return models | {"ahp": models["ahp"] | {"matrix": file}}
