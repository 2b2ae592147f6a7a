"""A source's data within a box, as one local file and its receipt."""

import math
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from filelock import FileLock
from rasterio.windows import Window

from floodbook.checksums import Checksum
from floodbook.grid import BLOCK, NO_CLASS, Grid
from floodbook.io.boxes import Box
from floodbook.io.coordinates import crs_name
from floodbook.io.fetching.products import COMBINERS, FINDERS, FLOOD, SEAM
from floodbook.io.fetching.reaches import write_reaches
from floodbook.io.fetching.tiles import Found, Part, bounds_in, find
from floodbook.io.files import listing
from floodbook.io.open_data import Origin, Receipt, check_width, products
from floodbook.io.rasters import Mosaic
from floodbook.io.sources import Source
from floodbook.io.warping import Warped
from floodbook.io.web import Range, Remote, mirror_host
from floodbook.messages import FloodbookError, progress
from floodbook.parallel import request_map, thread_map
from floodbook.places import cache_folder, scratch

ADVICE = "Nothing was assumed in its place. Try again, which goes on from here, or name a file of your own."


def fetch_extracts(sources: Iterable[Source], say: Callable[[str], None]) -> None:
    """Make the extracts of these sources, after saying how much that takes. One that fails costs no other its own."""
    faults: list[str] = []
    extracts = [Extract(source) for source in sources]
    say(f"Looking up {listing(extract.name for extract in extracts)}.")
    list(request_map(lambda extract: extract.attempt(extract.plan, faults), extracts))
    planned = [extract for extract in extracts if extract.pieces is not None]
    if planned:
        total = sum(extract.size for extract in planned)
        say(f"Fetching {_megabytes(total)}: {listing(f'{each.name} {_megabytes(each.size)}' for each in planned)}.")
        cache_folder().mkdir(parents=True, exist_ok=True)
        if 2 * total > shutil.disk_usage(cache_folder()).free:
            raise FloodbookError(f"{cache_folder()} has too little room. Free some, or set FLOODBOOK_CACHE.")
    for extract in planned:
        extract.attempt(partial(extract.make, say), faults)
    if faults:
        raise FloodbookError("\n".join([*sorted(faults), ADVICE]))


def _megabytes(size: int) -> str:
    return f"{math.ceil(size / 1e5) / 10:,.{int(size < 1e7)}f} MB"


class Extract:
    """The file that a source's `path` names, in the folder of its box."""

    def __init__(self, source: Source) -> None:
        self.source, self.path, self.name = source, Path(source.path), str(source.source)
        self.product, self.box = products()[self.name], Box(*map(float, self.path.parent.name.split("_")))
        self.pieces: list[tuple[Remote, Range]] | None = None
        self.found: list[Found] = []
        self.absent: list[str] = []
        self.remarks: list[str] = []

    @property
    def size(self) -> int:
        """The bytes that are left to fetch."""
        return sum(end - first for _, (first, end) in self.pieces or ())

    def attempt(self, work: Callable[[], None], faults: list[str]) -> None:
        """Do some work, and list its refusal under this source's name."""
        try:
            work()
        except (FloodbookError, OSError) as error:
            scene = self.product.dated and ".tif " in str(error) and "`" not in str(error)
            faults.append(f"{self.name}: {error}" + " If that lasts, give its file's name in `without`." * scene)

    def plan(self) -> None:
        """Find the tiles that exist, check their headers, and list the bytes to fetch."""
        check_width(self.box)
        tiles = list(dict.fromkeys(FINDERS[self.name](self.box, self.source, self.product.layout)))
        distinct = list({tile.url: tile for tile in tiles}.values())
        looked = request_map(partial(find, box=self.box, patience=self.product.patience), distinct)
        by_url = dict(zip((tile.url for tile in distinct), looked, strict=True))
        self.found = [found for found in by_url.values() if found]
        self.absent = [url for url, found in by_url.items() if not found]
        self.layers = [(tile.layer, found) for tile in tiles if (found := by_url[tile.url])]
        if not self.found and self.product.suffix == ".tif":
            raise self._nothing()
        self.pieces = [(found.remote, piece) for found in self.found for piece in found.remote.lacking(found.ranges)]

    def make(self, say: Callable[[str], None]) -> None:
        """Download what is lacking, and put the extract and its receipt in place once both are whole."""
        pieces = self.pieces or []
        for _ in progress(request_map(lambda pair: pair[0].fetch(pair[1]), pieces), self.name, len(pieces)):
            pass
        with self._scratch() as folder:
            draft = folder / self.path.name
            if self.product.suffix == ".tif":
                holds = self._write_raster(draft)
            else:
                holds, self.remarks = write_reaches(self.found, self.box, draft)
            receipt = self._receipt(Checksum.of(draft).sha256, holds)
            Receipt.beside(draft).write_text(receipt.model_dump_json(indent=1), encoding="utf-8")
            Receipt.beside(draft).replace(Receipt.beside(self.path))
            draft.replace(self.path)
        say(" ".join([f"{self.name}: {holds}.", *receipt.remarks]))

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """A folder beside the extract, in place of any that a killed fetch left."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / f"{self.path.parent.name}.lock"):
            for left in self.path.parent.glob("partial-*"):
                shutil.rmtree(left, ignore_errors=True)
            with scratch(self.path.parent) as folder:
                yield folder

    def _nothing(self) -> FloodbookError:
        asked = f" (it lacks {listing(self.absent, 2)})" * bool(self.absent)
        return FloodbookError(
            f"{self.product.title} has nothing within {listing(self.box)}{asked}. That is open sea, or land which it "
            "does not cover, or its files have moved. Check that longitude comes before latitude."
        )

    def _receipt(self, sha256: str, holds: str) -> Receipt:
        used = sorted({found.tile.metres for found in self.found}, key=str) or [None]
        if stand_ins := sum(found.tile.metres == 90 for found in self.found) * (self.source.resolution != 90):
            self.remarks.append(f"Of its {len(self.found)} tiles, {stand_ins} are withheld at 30 m, and taken at 90 m.")
        if self.product.dated:
            scenes = Counter(asset for (_, asset), _ in self.layers)
            self.remarks.append("Its scenes from {} to {} number {}.".format(*self.source.dates or (), scenes[FLOOD]))
        if self.source.without:
            self.remarks.append(f"It leaves out the scenes of {listing(self.source.without)}, and any floods in them.")
        remotes = (found.remote for found in self.found)
        return Receipt(
            source=self.name,
            bounds=self.box,
            fetched=datetime.now(UTC).replace(microsecond=0),
            mirror=mirror_host(),
            sha256=sha256,
            files=[Origin(address=r.url.split("?")[0], size=r.size, etag=r.etag, modified=r.modified) for r in remotes],
            absent=self.absent,
            found=holds,
            remarks=self.remarks,
            notice=" · ".join(self.product.notice.format(metres=metres) for metres in used),
        )

    def _write_raster(self, path: Path) -> str:
        """Write the layers' combination on the pixels of the finest tile, and say what it holds."""
        parts = {found: found.parts() for found in self.found}
        layers: dict[tuple[str, ...], list[Part]] = defaultdict(list)
        for layer, found in self.layers:
            layers[layer] += parts[found]
        if not (every := [part for own in parts.values() for part in own]):
            raise self._nothing()
        grid = _grid(every, self.box)
        readers = {layer: self._reader(own, grid) for layer, own in layers.items() if own}
        combine = COMBINERS.get(self.name, lambda layers: layers[()]())

        def block(window: Window) -> np.ndarray:
            wide = Window(
                window.col_off - SEAM, window.row_off - SEAM, window.width + 2 * SEAM, window.height + 2 * SEAM
            )
            values = combine({layer: partial(read, wide) for layer, read in readers.items()})
            return np.broadcast_to(values, (wide.height, wide.width))[SEAM:-SEAM, SEAM:-SEAM]

        nodata = NO_CLASS if self.product.stored == "uint8" else np.nan
        low, high, blank = np.nan, np.nan, 0
        with _create(path, grid, self.product.stored, nodata) as file:
            file.units, windows = [self.product.unit], grid.blocks(2 * BLOCK)
            for window, values in zip(
                windows, progress(thread_map(block, windows), "Joining", len(windows)), strict=True
            ):
                low, high = np.fmin.reduce(values, None, initial=low), np.fmax.reduce(values, None, initial=high)
                blank += int(np.count_nonzero(gaps := np.isnan(values)))
                file.write(np.where(gaps, nodata, values).astype(self.product.stored), 1, window=window)
        if self.product.dated and high == 0:
            self.remarks.append("The radar saw no flood here between those dates.")
        self._remark_on_gaps(blank / (grid.height * grid.width))
        span = f"values from {low:.5g} to {high:.5g} {self.product.unit}".strip() if low == low else "no value"
        return f"{grid.height:,} × {grid.width:,} pixels in {crs_name(every[0].crs)}, with {span}"

    def _reader(self, parts: list[Part], grid: Grid) -> Callable[[Window], np.ndarray]:
        finest_last: Any = sorted(parts, key=lambda part: -abs(part.transform.determinant))
        mosaic = Mosaic(self.source, finest_last)
        if self.product.unit == "m":
            mosaic.clean_with(np.asarray)
        return Warped(mosaic, grid, "nearest").read

    def _remark_on_gaps(self, share: float) -> None:
        if share == 1 and (self.product.unit == "m" or self.product.dated):
            blind = FloodbookError("The radar could judge no ground here between those `dates`. Widen them.")
            raise blind if self.product.dated else self._nothing()
        if self.product.unit == "m" and share:
            self.remarks.append(
                f"It has no heights for {100 * share:.2g}% of the area and its margin, which is not mapped."
            )
        elif self.absent:
            self.remarks.append(f"It has no file for {len(self.absent)} of the tiles here, as is usual at sea.")


def _grid(parts: list[Part], box: Box) -> Grid:
    """The pixels of the finest part in the commonest CRS that lie within the box."""
    crs = Counter(part.crs for part in parts).most_common(1)[0][0]
    place = min((part.transform for part in parts if part.crs == crs), key=lambda own: abs(own.determinant))
    spans = np.array([box] if crs.is_geographic else bounds_in(crs, box))
    (west, south), (east, north) = spans[:, :2].min(axis=0), spans[:, 2:].max(axis=0)
    left, top = (math.ceil(edge - 1e-3) for edge in ~place @ (west, north))
    right, bottom = (math.floor(edge + 1e-3) for edge in ~place @ (east, south))
    return Grid(crs, place @ Affine.translation(left, top), bottom - top, right - left)


def _create(path: Path, grid: Grid, dtype: str, nodata: float) -> Any:
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "sparse_ok": True, "bigtiff": "if_safer"}
    packing = {"compress": "deflate", "zlevel": 1, "predictor": 1 if dtype == "uint8" else 3}
    place = {"crs": grid.crs, "transform": grid.transform, "width": grid.width, "height": grid.height}
    return rasterio.open(path, "w", "GTiff", count=1, dtype=dtype, nodata=nodata, **place, **layout, **packing)
