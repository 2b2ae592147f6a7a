"""What is known of each source of open data, and the record that is kept beside each extract of one."""

import zlib
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict

from floodbook.io.boxes import Box
from floodbook.messages import FloodbookError

FOLDER = "open_data"
WIDEST_KM = 3000
MARGIN_KM = 3.0
"""The width of the land that a river's valley is measured on."""


def check_width(box: Box) -> None:
    """Refuse a box that is too wide to fetch."""
    if max(box.km) > WIDEST_KM:
        raise FloodbookError(f"The area is {max(box.km):,.0f} km across, over the limit of {WIDEST_KM:,} km.")


class Layout(BaseModel):
    """What a source's rasters must be. Its values are among `codes`, or else from `low` to `high`, or `nodata`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    types: tuple[str, ...] = ()
    low: float = 0
    high: float = 0
    codes: tuple[int, ...] = ()
    nodata: float | None = None
    """With none, no value may be missing."""
    crs: str | None = None
    pixel: float | None = None
    """From north to south, in the units of the CRS."""
    scaled: bool = False
    """Whether a file may have a scale tag."""


class Product(BaseModel):
    """A row of open_data.yml."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    title: str
    settings: list[str]
    """The study's settings that may name it."""
    defaults: dict[str, Any] = {}
    """How its extract is read, as far as each kind of input takes these."""
    layout: Layout = Layout()
    suffix: str = ".tif"
    stored: str = "uint8"
    """The type of its extract."""
    unit: str = ""
    resolutions: list[int] = []
    """The choices in metres, with the default first. `layout` is that of the default."""
    dated: bool = False
    latitudes: tuple[float, float] = (-90, 90)
    sample: Box = Box(-51.40, -30.06, -51.36, -30.02)
    """Where `floodbook fetch --check` tries it; by default, in the fields across the river from Porto Alegre."""
    patience: float = 30
    """The seconds that its server may stay silent."""
    licence: str
    credit: str
    notice: str
    """The line that maps must carry. `{metres}` stands for each resolution that was used."""
    caveat: str = ""
    """What a reader of the report must know."""


@cache
def products() -> dict[str, Product]:
    """Every source, by its name in a study."""
    rows = yaml.safe_load(Path(__file__).with_suffix(".yml").read_bytes())
    return {name: Product(**row) for name, row in rows.items()}


def extract_name(name: str, resolution: Any = None, dates: Any = None, without: Any = None) -> str:
    """The file of an extract, which differs for each choice that changes its contents.

    >>> extract_name("copernicus", 30), extract_name("copernicus", 90), extract_name("gfm", dates=["2024-05-01"] * 2)
    ('copernicus.tif', 'copernicus_90.tif', 'gfm_2024-05-01_2024-05-01.tif')
    """
    product = products()[name]
    choices = [resolution] * (resolution not in (None, *product.resolutions[:1])) + list(dates or ())
    choices += [f"without_{zlib.crc32(' '.join(sorted(without)).encode()):08x}"] if without else []
    return "_".join(map(str, [name, *choices])) + product.suffix


def box_folder(parent: Path, box: Box) -> Path:
    """The folder of a box's extracts."""
    return parent / "_".join(f"{edge + 0:.2f}" for edge in box)


class Origin(BaseModel):
    """A file at a source, as it was when it was read."""

    address: str
    size: int
    etag: str = ""
    modified: str = ""


class Receipt(BaseModel):
    """Where an extract came from, and when."""

    source: str
    bounds: Box
    fetched: datetime
    mirror: str = ""
    """The host that stood in for the addresses."""
    sha256: str
    """Of the extract."""
    files: list[Origin]
    absent: list[str] = []
    """The addresses of tiles that the source does not have."""
    found: str
    """What the extract holds."""
    remarks: list[str] = []
    notice: str

    @staticmethod
    def beside(extract: str | Path) -> Path:
        """The receipt's file."""
        return Path(extract).with_suffix(".json")
