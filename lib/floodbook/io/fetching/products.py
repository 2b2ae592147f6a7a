"""What is particular to each source: which files a box needs, and how their layers make one."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import chain
from pathlib import PurePath
from threading import Lock
from typing import Any
from urllib.parse import urljoin, urlsplit
from xml.etree import ElementTree

import numpy as np
from affine import Affine
from scipy import ndimage

from floodbook.io.boxes import Box, overlap
from floodbook.io.coasts import is_land
from floodbook.io.coordinates import DEGREES, transformer
from floodbook.io.fetching.tiles import Tile, bounds_in
from floodbook.io.open_data import Layout
from floodbook.io.sources import Source
from floodbook.io.web import document, kept_document
from floodbook.messages import FloodbookError
from floodbook.parallel import request_map

Layers = Mapping[tuple[str, ...], Callable[[], np.ndarray]]
"""The reader of one block of each layer."""

SEAM = 3
"""The widest gap, in pixels, that is left between Copernicus tiles with unlike pixels."""
DEPTHS = ("0-5cm", "5-15cm", "15-30cm", "30-60cm", "60-100cm")
RIVER_REGIONS = {
    "af": (-20, -36, 64, 39),
    "ar": (-180, 50, -60, 84),
    "as": (56, 0, 152, 57),
    "au": (94, -56, 180, 22),
    "eu": (-26, 11, 71, 83),
    "gr": (-74, 59, -11, 84),
    "na": (-139, 4, -51, 64),
    "sa": (-93, -57, -33, 16),
    "si": (58, 44, 180, 82),
}
"""The bounds of the rivers in each file of HydroRIVERS, and a degree more."""
FLOOD, MASKS = "ensemble_flood_extent", ("exclusion_mask", "reference_water_mask")
MOST_SCENES = 500


def _corner(longitude: float, latitude: float, form: str = "{ns}{y:02}{ew}{x:03}") -> str:
    """A tile's name.

    >>> _corner(-54, -33), _corner(-60, 0, "{x}{ew}_{y}{ns}")
    ('S33W054', '60W_0N')
    """
    return form.format(ns="NS"[latitude < 0], y=abs(latitude), ew="EW"[longitude < 0], x=abs(longitude))


def _list(url: str, parse: Callable[[bytes], set[str]]) -> Callable[[str], bool]:
    """Whether a name is in a source's list of tiles, which is fetched when it is first needed."""
    names, lock = cache(partial(kept_document, url, parse)), Lock()

    def has(name: str) -> bool:
        with lock:
            if not names():
                raise FloodbookError(f"{url} lists no tiles.")
            return name in names()

    return has


def _land_tile(url: str, layout: Layout, square: tuple[float, ...], box: Box) -> Tile:
    """A tile of a source that has no list, but covers all land: it may be absent only where the box is sea."""
    x, y = np.meshgrid(np.arange(box.west, box.east, 0.02), np.arange(box.south, box.north, 0.02))
    land = is_land(x, y)
    x, y = transformer(DEGREES, layout.crs).transform((x[land] + 180) % 360 - 180, y[land])
    within = (square[0] < x) & (x < square[2]) & (square[1] < y) & (y < square[3])
    return Tile(url, layout, square) if within.any() else Tile(url, layout, square, None)


def _tile_names(content: bytes) -> set[str]:
    names = set(content.decode().split())
    if not all(re.fullmatch(r"Copernicus_DSM_\w+_DEM", name) for name in names):
        raise ValueError("it is no whole list of tiles")
    return names


def copernicus(box: Box, source: Source, layout: Layout) -> Iterator[Tile]:
    """A tile that is withheld at 30 m is taken at 90 m. One that neither has is sea."""
    hosts = {metres: f"https://copernicus-dem-{metres}m.s3.amazonaws.com" for metres in (90, 30)}
    lists = {metres: _list(f"{host}/tileList.txt", _tile_names) for metres, host in hosts.items()}
    for square in box.squares(1):
        tile = None
        for metres in (90,) if source.resolution == 90 else (90, 30):
            name = f"Copernicus_DSM_COG_{metres // 3}_{_corner(*square[:2], '{ns}{y:02}_00_{ew}{x:03}_00')}_DEM"
            own = layout.model_copy(update={"pixel": metres / 30 / 3600})
            url = f"{hosts[metres]}/{name}/{name}.tif"
            tile = Tile(url, own, square, partial(lists[metres], name), tile, metres=metres)
        assert tile
        yield tile


def with_sea(layers: Layers) -> np.ndarray:
    """Heights with their seams closed, and 0 where there is no tile."""
    heights = layers[()]()
    if not (gaps := np.isnan(heights)).any() or gaps.all():
        return np.nan_to_num(heights)
    distances, nearest = ndimage.distance_transform_edt(gaps, return_indices=True)
    return np.where(distances <= SEAM, heights[*nearest], np.float32(0))


def usgs(box: Box, source: Source, layout: Layout) -> Iterator[Tile]:
    series, own = ("1", layout.model_copy(update={"pixel": 1 / 3600})) if source.resolution == 30 else ("13", layout)
    for square in box.squares(1):
        name = _corner(square.west, square.north).lower()
        folder = f"https://prd-tnm.s3.amazonaws.com/StagedProducts/Elevation/{series}/TIFF/current/{name}"
        yield Tile(f"{folder}/USGS_{series}_{name}.tif", own, square, None)


def worldcover(box: Box, source: Source, layout: Layout) -> Iterator[Tile]:
    host = "https://esa-worldcover.s3.eu-central-1.amazonaws.com"
    listed = _list(
        f"{host}/v100/2020/esa_worldcover_2020_grid.geojson",
        lambda content: {feature["properties"]["ll_tile"] for feature in json.loads(content)["features"]},
    )
    for square in box.squares(3):
        name = _corner(*square[:2])
        url = f"{host}/v200/2021/map/ESA_WorldCover_10m_2021_v200_{name}_Map.tif"
        yield Tile(url, layout, square, partial(listed, name))


def jrc_water(box: Box, source: Source, layout: Layout) -> Iterator[Tile]:
    folder = "https://storage.googleapis.com/global-surface-water/downloads2021/occurrence"
    for square in box.squares(10):
        name = _corner(square.west, square.north, "{x}{ew}_{y}{ns}")
        yield _land_tile(f"{folder}/occurrence_{name}v1_4_2021.tif", layout, square, box)


def hydrorivers(box: Box, source: Source, layout: Layout) -> Iterator[Tile]:
    for region, bounds in RIVER_REGIONS.items():
        if any(overlap(bounds, piece) for piece in box.pieces()):
            yield Tile(f"https://data.hydrosheds.org/file/HydroRIVERS/HydroRIVERS_v10_{region}_shp.zip", layout)


def ghs_pop(box: Box, source: Source, layout: Layout) -> Iterator[Tile]:
    name, side, left, top = "GHS_POP_E2025_GLOBE_R2023A_54009_100", 1e6, -18_041_000, 9_000_000
    folder = f"https://jeodpp.jrc.ec.europa.eu/ftp/jrc-opendata/GHSL/GHS_POP_GLOBE_R2023A/{name}/V1-0/tiles"
    for west, south, east, north in bounds_in(layout.crs, box):
        for row in range(math.floor((top - north) / side), math.ceil((top - south) / side)):
            first, last = (min(math.floor((x - left) / side), 35) for x in (west, east))
            for column in range(first, last + 1):
                x, y = left + column * side, top - row * side
                url = f"{folder}/{name}_V1_0_R{row + 1}_C{column + 1}.zip"
                yield _land_tile(url, layout, (x, y - side, x + side if column < 35 else -left, y), box)


def chelsa(box: Box, source: Source, layout: Layout) -> Iterator[Tile]:
    folder = "https://os.unil.cloud.switch.ch/chelsa02/chelsa/global/bioclim/bio12/1981-2010"
    yield Tile(f"{folder}/CHELSA_bio12_1981-2010_V.2.1.tif", layout, (-180, -90, 180, 84))


def soilgrids(box: Box, source: Source, layout: Layout) -> Iterator[Tile]:
    """The members of each layer's VRT are read one by one, since GDAL may take one that fails for nodata."""

    def members(layer: tuple[str, str]) -> list[Tile]:
        url = "https://files.isric.org/soilgrids/latest/data/{1}/{1}_{0}_mean.vrt".format(*layer)
        tiles = (Tile(urljoin(url, name), layout, own, layer=layer) for name, own in kept_document(url, _members))
        return [tile for tile in tiles if any(overlap(tile.square or (), own) for own in wanted)]

    wanted, layers = bounds_in(layout.crs, box), [(depth, grain) for depth in DEPTHS for grain in ("clay", "sand")]
    found = dict(zip(layers, request_map(members, layers), strict=True))
    if any(found.values()) and (lacking := [" at ".join(layer[::-1]) for layer in layers if not found[layer]]):
        raise FloodbookError(f"Its index has no tile here of {', '.join(lacking)}, though the other layers have.")
    return chain(*found.values())


def _members(vrt: bytes) -> list[tuple[str, Any]]:
    root: Any = ElementTree.fromstring(vrt)
    place, found = Affine.from_gdal(*map(float, root.findtext("GeoTransform").split(","))), []
    for member in root.iterfind("VRTRasterBand/*[SourceFilename]"):
        x, y, width, height = (float(member.find("DstRect").get(key)) for key in ("xOff", "yOff", "xSize", "ySize"))
        found.append((member.findtext("SourceFilename"), (*(place @ (x, y + height)), *(place @ (x + width, y)))))
    return found


def soil_groups(layers: Layers) -> np.ndarray:
    """The worst group of any depth, 1 to 4 for A to D, if all are known. After the USDA's handbook, part 630, ch. 7."""
    worst: Any = 0
    for depth in DEPTHS:
        clay, sand = (layers.get((depth, grain), lambda: np.float32(np.nan))() / 10 for grain in ("clay", "sand"))
        group = np.select([clay > 40, (clay < 10) & (sand > 90), (clay < 20) & (sand > 50)], [4, 1, 2], 3)
        worst = np.maximum(worst, np.where(clay + sand > 0, group, np.nan))
    return worst


def gfm(box: Box, source: Source, layout: Layout) -> Iterator[Tile]:
    """The flood and the masks of each scene between the dates."""
    assert source.dates
    first, last = source.dates
    scenes: dict[str, list[Tile]] = {}
    for piece in box.pieces():
        url: str | None = "https://stac.eodc.eu/api/v1/search"
        query: Any = {"collections": ["GFM"], "bbox": piece, "datetime": f"{first}T00:00:00Z/{last}T23:59:59Z"}
        query["limit"], pages = 100, 0
        while url:
            found, link = document(url, partial(_page, layout), json=query)
            scenes, pages = scenes | found, pages + 1
            if max(len(scenes), pages) > MOST_SCENES:
                raise FloodbookError(f"Over {MOST_SCENES} scenes lie between those `dates`. Give those of one flood.")
            merged = (query if link.get("merge") else {}) | link.get("body", {})
            query = (merged or query) if link.get("method") == "POST" else None
            url = urljoin(url, link["href"]) if link else None
    if not scenes:
        raise FloodbookError(
            f"The radar did not pass here from {first} to {last}, which says nothing of floods. Widen the `dates`."
        )
    files = {name: {PurePath(urlsplit(tile.url).path).name for tile in tiles} for name, tiles in scenes.items()}
    if unknown := set(source.without or ()).difference(*files.values()):
        raise FloodbookError(f"`without` names {min(unknown)}, which is no file of a scene between those `dates`.")
    for name in sorted(scenes):
        yield from scenes[name] if files[name].isdisjoint(source.without or ()) else ()


def _page(layout: Layout, content: bytes) -> tuple[dict[str, list[Tile]], dict[str, Any]]:
    """The tiles of each scene in a page of STAC items, and the link to the next page."""
    page, scenes = json.loads(content), {}
    for item in page["features"]:
        assets, own = item["assets"], layout.model_copy(update={"crs": item["properties"].get("proj:wkt2")})
        layouts = {FLOOD: own} | {mask: own.model_copy(update={"high": 254}) for mask in MASKS if mask in assets}
        scenes[item["id"]] = [Tile(assets[key]["href"], layouts[key], layer=(item["id"], key)) for key in layouts]
    return scenes, next((link for link in page.get("links", ()) if link["rel"] == "next"), {})


def observed_floods(layers: Layers) -> np.ndarray:
    """1 where any scene shows a flood; else 0 where one that has both masks shows clear, dry ground; else NaN."""
    record: Any = np.float32(np.nan)
    for scene in (scene for scene, asset in layers if asset == FLOOD):
        flood = layers[scene, FLOOD]()
        if not np.isnan(flood).all():
            excluded, water = (layers.get((scene, mask), lambda: np.float32(np.nan))() for mask in MASKS)
            judged = np.where(flood == 1, ~((excluded > 0) | (water > 0)), (excluded == 0) & (water == 0))
            record = np.fmax(record, np.where(judged, flood, np.nan))
    return record


FINDERS = {
    "copernicus": copernicus,
    "3dep": usgs,
    "worldcover": worldcover,
    "jrc_water": jrc_water,
    "hydrorivers": hydrorivers,
    "ghs_pop": ghs_pop,
    "chelsa": chelsa,
    "soilgrids": soilgrids,
    "gfm": gfm,
}
COMBINERS = {"copernicus": with_sea, "soilgrids": soil_groups, "gfm": observed_floods}
"""How a source's layers make its extract, where that is not simply its one layer."""
