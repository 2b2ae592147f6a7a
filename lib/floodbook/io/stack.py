"""A study's factor rasters, read as tables of cells."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from rasterio.windows import Window

from floodbook.catalogue import Factor
from floodbook.grid import BLOCK, Grid
from floodbook.io.geotiff import overview_step, read_overview, read_raster
from floodbook.parallel import thread_map

FOREIGN_CODES = 2**23  # classes that only another area has are numbered from here, within float32's whole numbers


@dataclass(frozen=True)
class Stack:
    """Factor rasters on one grid. Elevation is always among them, and marks the cells of the area."""

    grid: Grid
    factors: dict[str, Factor]
    paths: dict[str, Path]
    recodes: dict[str, dict[int, int]] = field(default_factory=dict)

    def only(self, names: Iterable[str]) -> "Stack":
        """The same stack with fewer factors to read."""
        return replace(self, factors={name: self.factors[name] for name in dict.fromkeys(names)})

    def coded_like(self, factors: dict[str, Factor]) -> "Stack":
        """The same stack with its named classes numbered as another area numbers them."""
        recodes, described = {}, dict(self.factors)
        for name, own in self.factors.items():
            if own.labels and name in factors and factors[name].labels:
                recodes[name] = codes = _codes_in(factors[name].labels, own.labels)
                labels = {codes[code]: label for code, label in own.labels.items()}
                scores = {codes.get(code, code): score for code, score in own.scores.items()}
                described[name] = replace(own, labels=labels, scores=scores)
        return replace(self, factors=described, recodes=recodes)

    def valid(self) -> np.ndarray:
        """Which cells belong to the area."""
        valid = np.empty(self.grid.shape, bool)
        blocks = self.grid.blocks()
        for window, inside in zip(blocks, thread_map(self._inside, blocks), strict=True):
            valid[window.toslices()] = inside
        return valid

    def block(self, window: Window) -> tuple[np.ndarray, pd.DataFrame]:
        """Which cells of a window belong to the area, and a table of those."""
        inside = self._inside(window)
        return inside, self._table(window, np.flatnonzero(inside))

    def at(self, rows: np.ndarray, columns: np.ndarray) -> pd.DataFrame:
        """A table of any cells, in the order given. Only the blocks that hold one are read."""
        if not self.grid.contains(rows, columns).all():
            raise IndexError("Some of the cells lie off the grid.")
        blocks = self.grid.blocks()
        owners = pd.Series(rows // BLOCK * -(-self.grid.width // BLOCK) + columns // BLOCK)

        def read(owner: tuple[int, np.ndarray]) -> pd.DataFrame:
            window, members = blocks[owner[0]], owner[1]
            places = (rows[members] - window.row_off) * window.width + columns[members] - window.col_off
            return self._table(window, places).set_axis(members)

        members = owners.groupby(owners).indices or {0: np.arange(0)}
        return pd.concat(thread_map(read, members.items())).sort_index()

    def river_distances(self, cells: np.ndarray) -> np.ndarray:
        """`distance_to_river` at cells that are given by their flat indices."""
        table = self.only(["distance_to_river"]).at(*np.divmod(cells, self.grid.width))
        return table["distance_to_river"].to_numpy(float)

    def lattice(self, side: int) -> tuple[np.ndarray, pd.DataFrame]:
        """As `block`, for the cells of an overview of the whole grid."""
        inside = ~np.isnan(self.overview("elevation", side))
        rows, columns = np.array(np.nonzero(inside)) * overview_step(self.grid, side)
        return inside, self.at(rows, columns)

    def overview(self, name: str, side: int = 900) -> np.ndarray:
        """A picture of one factor."""
        return read_overview(self.paths[name], side)

    def _inside(self, window: Window) -> np.ndarray:
        return ~np.isnan(read_raster(self.paths["elevation"], window))

    def _table(self, window: Window, places: np.ndarray) -> pd.DataFrame:
        values = np.empty((len(self.factors), len(places)), np.float32)
        for name, row in zip(self.factors, values, strict=True):
            read_raster(self.paths[name], window).take(places, out=row, mode="clip")
            if name in self.recodes:
                row[:] = pd.Series(row).map(self.recodes[name]).fillna(pd.Series(row))
        x, y = self.grid.part(window).centres(*np.divmod(places, window.width))
        return pd.DataFrame(values.T, columns=list(self.factors), copy=False).assign(x=x, y=y)

    def _repr_html_(self) -> str:
        described = [(name, factor.unit, factor.kind, factor.direction or "") for name, factor in self.factors.items()]
        return pd.DataFrame(described, columns=["factor", "unit", "kind", "direction"]).to_html(index=False)


def _codes_in(known: dict[int, str], labels: dict[int, str]) -> dict[int, int]:
    """Each class's code in the `known` legend; one that it lacks gets the same foreign code in every area."""
    codes = {label: code for code, label in known.items()}
    return {
        code: code
        if known.get(code) == label
        else codes.get(label, FOREIGN_CODES + zlib.crc32(label.encode()) % FOREIGN_CODES)
        for code, label in labels.items()
    }
