"""From a path or URL to the files on this machine: downloads, zip archives, folders and sidecars.

A URL's file is taken from FLOODBOOK_DATA if that has it, and else downloaded once into the cache.
"""

import glob
import hashlib
import os
import re
import shutil
import time
import warnings
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from floodbook.checksums import Checksum
from floodbook.io import web
from floodbook.io.open_data import products
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError, note, suggest
from floodbook.parallel import threads
from floodbook.places import cache_folder, scratch

Form = Literal["raster", "vector", "table"]

UNZIPPED_LIMIT_GB = 20
EXTENSIONS: dict[Form, str] = {
    "raster": ".tif .tiff .vrt .asc .img .nc .nc4 .hgt .bil .flt .dem .dt1 .dt2 .jp2 .sdat .rst .grd",
    "vector": ".shp .gpkg .geojson .json .kml .kmz .gml .fgb .gdb .tab .mif .gpx .sqlite",
    "table": ".csv .tsv .txt .xlsx .xlsm .xls .ods",
}
_FORMS = {extension: form for form, extensions in EXTENSIONS.items() for extension in extensions.split()}

SHAPEFILE_PARTS = ("shx", "dbf", "prj")

_checksums: dict[Path, Checksum] = {}
_looked_at: set[Path] = set()  # downloads of unstated length that this run has fetched already


def file_name(source: Source) -> str:
    """What messages call a source."""
    return Path(source.path).name


def listing(items: Iterable[object], most: int = 12) -> str:
    """Some items for a message.

    >>> listing("abc", most=2)
    'a, b and 1 more'
    """
    texts = [f"{item:g}" if isinstance(item, float) else str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def find_files(source: Source, *forms: Form) -> list[Path]:
    """The one data set that a source names, or its raster tiles. In a folder or zip, only `forms` are looked for."""
    path = locate(source)
    if not _is_collection(path):
        return [path]
    members = _members(path)
    found = [member for member in members if _named_form(member) in forms]
    found = [member for member in found if _named_form(member) != "table"] or found  # not the readme.txt
    if len(found) == 1 or {_named_form(member) for member in found} == {"raster"}:
        return found
    names = listing(member.relative_to(path).as_posix() for member in found or members) or "nothing"
    raise FloodbookError(
        f"{file_name(source)} holds {'several data sets' if found else 'no ' + ' or '.join(forms)}: it has {names}. "
        f"Name one in `path`, as {file_name(source)}/NAME."
    )


def form_of(source: Source) -> Form:
    """Whether a source is a raster, shapes or a table."""
    if source.data is not None:
        return "raster" if hasattr(source.data, "dims") else "vector"
    path = find_files(source, "raster", "vector", "table")[0]
    if driver := {".gpkg": "GPKG", ".txt": "AAIGrid"}.get(path.suffix.lower()):  # either may hold a raster
        import rasterio

        with suppress(rasterio.RasterioIOError), rasterio.open(path, driver=driver):
            return "raster"
    return _named_form(path) or "raster"


def input_files(source: Source) -> list[Path]:
    """Every local file behind a source, sidecars, tiles and VRT members too, after any download."""
    return [] if getattr(source, "bounds", None) else sorted(_with_companions(_outer_and_member(source)[0], set()))


def check_unzipped_size(archive: Path, limit_gb: float) -> int:
    """The bytes that a zip (or a workbook, which is one) expands to, refused if over the limit."""
    with zipfile.ZipFile(archive) as opened:
        size = sum(member.file_size for member in opened.infolist())
    if size > limit_gb * 1e9:
        raise FloodbookError(
            f"{archive.name} expands to {size / 1e9:.1f} GB, over the limit of {limit_gb:g} GB. "
            "Save the part that you need as a file of its own, and name that."
        )
    return size


def _outer_and_member(source: Source) -> tuple[Path, str]:
    inside = re.match(r"(.*?\.zip)[/\\!]+(.+)", source.path, flags=re.IGNORECASE)
    outer, member = inside.groups() if inside and not Path(inside[1]).is_dir() else (source.path, "")
    if outer.startswith(("http://", "https://")):
        return fetch(outer, source), member
    path = Path(outer)
    if source.source and not path.exists():
        raise FloodbookError(f"{source.source} has not been fetched for this area. `floodbook fetch` or `run` does so.")
    if not path.exists() and path.name in products():
        raise FloodbookError(f"{path} does not exist. For the open data of that name, write `{{source: {path.name}}}`.")
    if not path.exists():
        near = [other.name for other in path.parent.glob("*") if _named_form(other)]
        raise FloodbookError(f"{path} does not exist. {suggest(path.name, near[:40]) if near else 'Check `path`.'}")
    for checked, checksum in checksums(path, source).items():
        if not matches(checked, checksum):
            raise FloodbookError(
                f"{checked} does not have the checksum {checksum}. Restore the file, or update `sha256` or `sidecars`."
            )
    return path, member


def locate(source: Source) -> Path:
    """The local file or folder that a source names. A zip is unpacked into the cache, once."""
    path, member = _outer_and_member(source)
    if path.suffix.lower() != ".zip" or path.is_dir():
        return path
    folder = _unzip(path)
    inner = (folder / member.replace("\\", "/")).resolve()
    if not (inner.is_relative_to(folder) and inner.exists()):
        names = listing(other.relative_to(folder).as_posix() for other in _members(folder))
        raise FloodbookError(f"{path.name} does not hold {member}. It has {names}.")
    return inner


def _unzip(archive: Path) -> Path:
    parent = cache_folder().resolve() / "unzipped"
    try:
        size = check_unzipped_size(archive, UNZIPPED_LIMIT_GB)
        with zipfile.ZipFile(archive) as opened:
            contents = [(member.filename, member.file_size, member.CRC) for member in opened.infolist()]
            folder = parent / hashlib.sha256(ascii(contents).encode()).hexdigest()[:16]
            if not folder.exists():
                with scratch(parent) as partial:
                    if size > shutil.disk_usage(parent).free:
                        raise OSError("the disk has too little room")
                    opened.extractall(partial)
                    try:
                        partial.rename(folder)
                    except OSError:
                        if not folder.exists():  # unless another process has just unpacked it
                            raise
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise FloodbookError(
            f"{archive} could not be unpacked into {parent} ({error}). Unzip it yourself and name the file."
        ) from error
    return folder


def _named_form(path: Path) -> Form | None:
    return "raster" if path.is_dir() and (path / "hdr.adf").exists() else _FORMS.get(path.suffix.lower())


def _is_collection(path: Path) -> bool:
    return path.is_dir() and not _named_form(path)


def _members(folder: Path) -> list[Path]:
    found = []
    for path in sorted(folder.iterdir()):
        if not path.name.startswith((".", "__MACOSX")):
            found += _members(path) if _is_collection(path) else [path] if _named_form(path) else []
    return found


def _with_companions(path: Path, found: set[Path]) -> set[Path]:
    if path.is_dir():
        found.update(file for file in path.rglob("*") if file.is_file())
    elif path.suffix.lower() == ".adf":
        _with_companions(path.parent, found)
    elif path.is_file() and path not in found:
        sidecar = re.escape(path.stem) + r"(\.\w+)?\.(shx|dbf|prj|cpg|hdr|sgrd|rdc|mid|map|dat|wld|\w\w+w|aux\.xml|msk)"
        found.add(path)
        found.update(file for file in path.parent.iterdir() if re.fullmatch(sidecar, file.name, flags=re.IGNORECASE))
        if path.suffix.lower() == ".vrt":
            with open_dataset(str(path)) as dataset:
                for member in dataset.files:
                    _with_companions(Path(member), found)
    return found


def fetch(url: str, source: Source) -> Path:
    """The local copy of a URL, with its sidecars beside it."""
    address = urlsplit(url)
    name = re.sub(r"[^\w. -]", "_", unquote(address.path.rpartition("/")[2])).strip(". ") or "download"
    for copy in _local_copies(name):
        if source.sha256 and all(matches(path, wanted) for path, wanted in checksums(copy, source).items()):
            return copy
    path = cache_folder() / "downloads" / hashlib.sha256(url.encode()).hexdigest()[:16] / name
    _download(url, path, source.sha256)
    unlisted = [part for part in SHAPEFILE_PARTS if path.suffix.lower() == ".shp" and (part != "prj" or not source.crs)]
    for extension, checksum in (dict.fromkeys(unlisted) | source.sidecars).items():
        beside = address._replace(path=f"{address.path.removesuffix(path.suffix)}.{extension}")
        _download(beside.geturl(), path.with_suffix(f".{extension}"), checksum)
    return path


def checksums(path: Path, source: Source) -> dict[Path, str]:
    """The SHA-256 that the study expects of a file and of each sidecar."""
    sidecars = {path.with_suffix(f".{extension}"): checksum for extension, checksum in source.sidecars.items()}
    return {path: source.sha256} | sidecars if source.sha256 else sidecars


def matches(path: Path, checksum: str) -> bool:
    """Whether a file exists and has this SHA-256."""
    if not path.is_file():
        return False
    _checksums[path] = Checksum.of(path, _checksums.get(path))
    return _checksums[path].sha256 == checksum


def look_again() -> None:
    """Begin a new run, in which a download that may have been cut off is fetched once more."""
    _looked_at.clear()


def _local_copies(name: str) -> list[Path]:
    folder = os.environ.get("FLOODBOOK_DATA")
    return sorted(Path(folder).absolute().glob(f"*/{glob.escape(name)}")) if folder else []


def _download(url: str, path: Path, checksum: str | None) -> None:
    """Make `path` a whole copy of the URL. One that nothing vouches for serves for this run only, or offline."""
    receipt = path.with_name(f".{path.name}.bytes")  # the length that the server vouched for
    if checksum:
        if not matches(path, checksum):
            _fetch_whole(url, path, checksum)
        return
    size = str(path.stat().st_size) if path.is_file() else None
    if size and (receipt.read_text() == size if receipt.exists() else path in _looked_at):
        return
    try:
        vouched = _fetch_whole(url, path, None)
    except FloodbookError:
        if not size or receipt.exists():
            raise
        vouched = False
    if vouched:
        receipt.write_text(str(path.stat().st_size))
    else:
        receipt.unlink(missing_ok=True)
        _looked_at.add(path)
        note(
            f"The server of {path.name} did not confirm its length, so each run downloads it again. "
            "Once you have checked that it is whole, give its `sha256`."
        )


def _fetch_whole(url: str, path: Path, checksum: str | None) -> bool:
    """Download to `path`, and tell whether the checksum or the server vouches for its end.

    Where neither does, a dropped connection looks like the end. Then the longest copy must have come twice.
    """
    import requests

    longest, problem = path.stat().st_size if path.is_file() else -1, ""
    with scratch(path.parent) as partial:
        for pause in web.PAUSES:
            time.sleep(pause)
            try:
                framed = _get(url, partial / path.name)
            except requests.RequestException as error:
                problem = web.fault(error)
                if error.response is not None and error.response.status_code not in web.PASSING_FAULTS:
                    break
                continue
            got = Checksum.of(partial / path.name)
            if checksum and got.sha256 != checksum and framed:
                raise FloodbookError(
                    f"The download of {url} does not have the checksum {checksum}, and was discarded. "
                    "If the file has changed at its source, check it and update `sha256` or `sidecars`."
                )
            if got.sha256 == checksum if checksum else framed or got.size == longest:
                if checksum or framed or not path.is_file() or got.size != path.stat().st_size:
                    (partial / path.name).replace(path)
                return bool(checksum) or framed
            longest = max(longest, got.size)
            problem = f"it was cut off, or does not have the checksum {checksum}" if checksum else "it was cut off"
    raise FloodbookError(
        f"{url} could not be downloaded ({problem}). Check the address and the connection, "
        "or fetch the file yourself and give its path."
    )


def _get(url: str, path: Path) -> bool:
    """Save a response, and tell whether it marks its own end, in which case one that is cut off raises an error."""
    import requests

    with (
        requests.get(web.mirrored(url), stream=True, timeout=web.TIMEOUT_SECONDS) as response,
        path.open("w+b") as file,
    ):
        response.raise_for_status()
        file.writelines(response.iter_content(2**20))
        file.seek(0)
        if web.WEB_PAGE.match(file.read(100)):
            raise FloodbookError(
                f"{url} gives a web page, such as a sign-in or a preview, and not the file. "
                "Give the address of the file itself, or fetch it yourself and give its path."
            )
        return "Content-Length" in response.headers or "chunked" in response.headers.get("Transfer-Encoding", "")


def open_dataset(path: str, **options: str) -> Any:
    """A rasterio dataset, or a refusal."""
    import rasterio

    try:
        with (
            warnings.catch_warnings(),
            rasterio.Env(GTIFF_REPORT_COMPD_CS=True, GDAL_NUM_THREADS=str(threads()), **options),
        ):
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            return rasterio.open(path)
    except rasterio.RasterioIOError as error:
        raise FloodbookError(
            f"{Path(path).name} cannot be read as a raster ({error}). Name the raster itself, or export it as GeoTIFF."
        ) from error
