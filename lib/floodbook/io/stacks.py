"""A folder or stack of ready factor rasters, and the factor that each member is."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from floodbook.catalogue import FACTORS, meant_factor
from floodbook.io.files import file_name, find_files, locate, open_dataset
from floodbook.io.sources import LandCover, Source, as_source, checked
from floodbook.io.units import ANY, heading_unit, parse_unit
from floodbook.messages import FloodbookError, suggest

if TYPE_CHECKING:  # loading a study does not import it
    import xarray as xr

Members = dict[str, dict[str, Any]]


class Stack(LandCover):
    """A folder, zip or multi-band file of factors. Its other settings hold for every member."""

    names: list[str] = Field(default_factory=list)
    """The names of a file's bands, in order, where it has none or others."""


def read_layers(
    path: Any,
    like: "xr.DataArray | None" = None,
    *,
    names: Sequence[str] | None = None,
    layers: Mapping[str, Mapping[str, Any] | None] | None = None,
    cell_size: float | None = None,
    area: Any = None,
    **settings: Any,
) -> "xr.Dataset":
    """Read a folder of ready factor rasters, or a multi-band stack, onto one grid. No DEM is needed.

    Each factor is named after its file, band or variable, or the built-in factor that this means: "Distance to
    river.tif" is `distance_to_river`. Each is read as by `read_layer`.

    Parameters
    ----------
    path : str, Path or dict
        A folder or zip of rasters, a file with several bands or variables, or each factor's file by its name.
    like : xarray.DataArray, optional
        A raster whose grid and area to take. By default the grid is the one that most of the rasters share, or else
        the finest, projected as a DEM's would be; and the area is where every one has a value.
    names : list of str, optional
        The names of a file's bands, in order.
    layers : dict, optional
        Keywords of `read_layer` for single factors, such as ``{"zones": {"kind": "class"}}``. None leaves one out.
    cell_size : float, optional
        The side of the grid's cells in metres.
    area : str, Path or GeoDataFrame, optional
        The boundary of the study area, as polygons or a raster of 1 and 0.
    **settings
        Keywords of `read_layer` for every factor, such as `crs`, `nodata` or `direction`.

    Returns
    -------
    xarray.Dataset
        A float32 raster for each factor, with NaN outside the area.

    Examples
    --------
    >>> import floodbook as fb
    >>> files = {"elevation": fb.demo_file("dem.tif"), "ndvi": fb.demo_file("ndvi.tif")}
    >>> factors = fb.read_layers(files, cell_size=300)
    >>> list(factors), factors.rio.resolution()
    (['elevation', 'ndvi'], (300.0, -300.0))
    """
    import xarray as xr

    from floodbook.io.footprints import common_area, common_grid, naming
    from floodbook.io.layers import read_layer

    if like is not None and (cell_size or area is not None):
        raise FloodbookError("`like` gives the grid and the area. Leave it out, or `cell_size` and `area`.")
    if isinstance(path, Mapping):
        found = {name: settings | {"path": file} for name, file in path.items()}
    else:
        found = members(as_source(path, Stack, settings | {"names": names and list(names)}, "layers cell_size area"))
    files = {name: checked(LandCover, own) for name, own in with_settings(found, layers or {}).items()}
    if like is None:
        like = common_area(files, common_grid(files.values(), cell_size), area)
    factors = {}
    for name, file in files.items():
        with naming(name, file):
            factors[name] = read_layer(file, like, name=name)
    return xr.Dataset(factors)


def members(stack: Stack, taken: Iterable[Source] = ()) -> Members:
    """The settings of each raster in a stack by its factor's name, less those `taken` for another purpose."""
    shared = stack.model_dump(exclude_defaults=True, exclude={"names", "layer"})
    top = locate(stack)
    parts = [(path, *band) for path in _data_sets(stack, top) for band in _bands(path)]
    if stack.names:
        if len(stack.names) != len(parts) or len({path for path, *_ in parts}) > 1:
            raise FloodbookError(
                f"`names` lists {len(stack.names)} names, but {file_name(stack)} is not one file of as many bands: it "
                f"holds {len(parts)} rasters. Give one name for each band; in a folder, rename the files."
            )
        parts = [(path, band, name) for (path, band, _), name in zip(parts, stack.names, strict=True)]
    others, found, root = [(Path(own.path).resolve(), own.layer) for own in taken], [], Path(stack.path).resolve()
    others = [(other, layer) for other, layer in others if not (top.is_dir() and root.is_relative_to(other))]
    for path, band, text in parts:
        address = stack.path if path == top else f"{stack.path.rstrip('/')}/{path.relative_to(top).as_posix()}"
        here = Path(address).resolve()
        layers = [layer for other, layer in others if here.is_relative_to(other) or other.is_relative_to(here)]
        if any(not band or layer in (band, text) for layer in layers):
            continue
        if not text:
            raise FloodbookError(
                f"The bands of {path.name} have no names. List them in order, as in `names: [slope, twi, land_cover]`."
            )
        found.append((text, shared | {"path": address} | ({"layer": band} if band else {})))
    if not found:
        raise FloodbookError(f"{file_name(stack)} holds no raster but those that other settings name.")
    return _by_factor(found, file_name(stack))


def with_settings(found: Members, own: Mapping[str, Any]) -> Members:
    """The members, changed by their own settings. One with a path is a further layer, and None leaves one out."""
    found = dict(found)
    for key, settings in own.items():
        name = meant_factor(str(key), found)
        if not isinstance(settings, Mapping | None) or "path" in (settings or {}):
            found[key] = settings
        elif name is None:
            raise FloodbookError(f"`layers` holds no '{key}'. Give its `path`, or another name. {suggest(key, found)}")
        elif settings is None:
            del found[name]
        else:
            found[name] = found[name] | dict(settings)
    return found


def _data_sets(stack: Stack, top: Path) -> list[Path]:
    """The stack's files. A folder within it that holds tiles counts as one."""
    found = []
    for folder, group in groupby(sorted(find_files(stack, "raster"), key=lambda path: path.parent), lambda p: p.parent):
        paths = list(group)
        if not _are_tiles(paths):
            found += paths
        elif folder != top:
            found.append(folder)
        else:
            raise FloodbookError(
                f"The rasters of {file_name(stack)} lie side by side, so they are tiles of one factor. Give it a name, "
                f"as in `layers: {{NAME: {file_name(stack)}}}`."
            )
    return found


def _are_tiles(paths: list[Path]) -> bool:
    """Whether the first raster shares a CRS with all the others, and most of its area with none."""
    import shapely

    frames = []
    for path in paths:
        with open_dataset(str(path)) as dataset:
            frames.append((dataset.crs, shapely.box(*dataset.bounds)))
    (crs, first), *rest = frames
    return bool(rest) and all(
        own == crs and first.intersection(box).area < min(first.area, box.area) / 2 for own, box in rest
    )


def _bands(path: Path) -> list[tuple[str | None, str | None]]:
    """Each raster in a file: its `layer` setting if it needs one, and its name if it has one."""
    if path.is_dir():
        return [(None, path.name)]
    with open_dataset(str(path)) as dataset:
        if not dataset.count:
            variables = [name.rpartition(":")[2].strip("/") for name in dataset.subdatasets]
            return [(name, name) for name in variables if "bnds" not in name and "bounds" not in name]
        bands = [band for band in dataset.indexes if dataset.colorinterp[band - 1].name != "alpha"]
        if len(bands) == 1:
            return [(None, path.stem)]
        return [(str(band), dataset.descriptions[band - 1]) for band in bands]


def _by_factor(found: list[tuple[str, dict[str, Any]]], where: str) -> Members:
    """Name each member after the built-in factor that it alone means. A unit in brackets is its `unit`."""
    meant = [meant_factor(text) for text, _ in found]
    named: Members = {}
    for (text, settings), name in zip(found, meant, strict=True):
        if not name or (meant.count(name) > 1 and text.casefold() != name):
            name = text
        elif unit := heading_unit(text, ANY):
            settings = {"unit": unit} | settings if _is_unit(unit, name) else settings
        if name in named:
            raise FloodbookError(f"{where} holds two rasters named '{name}'. Rename or remove one.")
        named[name] = settings
    return named


def _is_unit(text: str, name: str) -> bool:
    from floodbook.io.supplied import angle_unit

    if name in FACTORS and FACTORS[name].unit == "°":
        return bool(angle_unit(text))
    return any(map(str.isalpha, text)) and bool(parse_unit(text))
