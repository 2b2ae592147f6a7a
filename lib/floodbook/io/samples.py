"""A ready table of samples: a label and factor values at each point."""

from typing import TYPE_CHECKING, Any

from pydantic import Field, field_validator

from floodbook.io.sources import Above, Inventory, Source, as_source, reading

if TYPE_CHECKING:
    import pandas as pd

    from floodbook.io.coordinates import Like


class SampleTable(Source):
    """A table of samples, or points with attributes."""

    label: str | None = None
    """The column that says flooded or dry. By default, the one whose heading and values plainly do."""
    flooded: list[float | str] | Above | None = None
    """The label's flooded values, or `{above: 0}`. Only 0 and 1, or yes and no, need no setting."""
    dry: list[float | str] | None = None
    """The label's dry values. Rows with a value in neither list are left out."""
    classes: list[str] = Field(default_factory=list)
    """The columns whose numbers are class codes, and not amounts. Text needs no setting."""
    ignore: list[str] = Field(default_factory=list)
    """The columns that are not factors."""
    keep: list[str] = Field(default_factory=list)
    """The columns that are factors as they stand, although they look like identifiers, class codes or the like."""

    @field_validator("flooded", "dry", mode="before")
    @classmethod
    def _from_bare_value(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | int | float) else given


def read_samples(path: Any, like: "Like | None" = None, **settings: Any) -> "pd.DataFrame":
    """Read points that hold their factors' values already, as QGIS, ArcGIS or Earth Engine extract them.

    Every column is a factor but the label, coordinates, identifiers, dates and what repeats the label. Rows that
    repeat a place are dropped, so that none lies on both sides of a split. Warnings say what was left out.

    Parameters
    ----------
    path : str, Path or GeoDataFrame
        A CSV file, a workbook, or points with attributes.
    like : xarray.DataArray, optional
        A raster in whose CRS `x` and `y` are wanted. By default the table's, or a local one if that is in degrees
        or not true to scale.
    **settings
        `label` names the column that says flooded or dry, and `flooded` and `dry` list its values. `classes` lists
        the columns of class codes, `ignore` those that are no factors, and `keep` those that are factors as they
        stand, whatever they look like. Also `crs`, `nodata`, `layer`, `where`, `columns`, `decimal` and `encoding`.

    Returns
    -------
    DataFrame
        As from `sample`: `x` and `y` if the table has coordinates, `flooded` (1 or 0), and each factor as float32
        with NaN for gaps, or as a categorical of codes. Classes that are text are numbered from 1, alphabetically.
        `attrs` has the `crs`, each sample's row in the file (`rows`), the reason for each column that is `ignored`,
        and the `counts` of rows read, dropped and kept.

    Examples
    --------
    >>> import floodbook as fb, geopandas, warnings
    >>> places = geopandas.points_from_xy([10.0, 10.1, 10.2, 10.3], [50.0, 50.2, 50.1, 50.3], crs=4326)
    >>> columns = {"FID": [1, 2, 3, 4], "Flood": [1, 0, 1, 0], "Slope": [0.4, 7.5, 1.2, 3.1]}
    >>> with warnings.catch_warnings(action="ignore"):
    ...     samples = fb.read_samples(geopandas.GeoDataFrame(columns, geometry=places))
    >>> list(samples), samples.attrs["ignored"]
    (['x', 'y', 'flooded', 'Slope'], {'FID': 'an identifier'})
    """
    from floodbook.io import sample_columns, sample_places, sample_rows  # a study is loaded without pandas

    with reading(path, SampleTable, settings, "like") as source:
        table, shapes = sample_places.read_attributes(source)
        chosen = sample_columns.Chosen.among(table, source)
        label, flooded = sample_columns.read_label(table, as_source(source, Inventory, {}), chosen)
        places = sample_places.find_places(table.drop(columns=label), shapes, source, like, chosen.factors)
        columns = sample_columns.read_factors(
            table.drop(columns=[label, *places.columns]), flooded, places, chosen, source
        )
        return sample_rows.as_samples(columns, flooded, places, source)
