"""From a study's path to the files on this machine: downloads, zip archives, folders and sidecars."""

import hashlib
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from floodbook.io.downloads import checksums, fetch, matches
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError, suggest
from floodbook.places import cache_folder, scratch

Form = Literal["raster", "vector", "table"]

UNZIPPED_LIMIT_GB = 20
EXTENSIONS: dict[Form, str] = {
    "raster": ".tif .tiff .vrt .asc .img .nc .nc4 .hgt .bil .flt .dem .dt1 .dt2 .jp2 .sdat .rst .grd",
    "vector": ".shp .gpkg .geojson .json .kml .kmz .gml .fgb .gdb .tab .mif .gpx .sqlite",
    "table": ".csv .tsv .txt .xlsx .xlsm .xls .ods",
}
_FORMS = {extension: form for form, extensions in EXTENSIONS.items() for extension in extensions.split()}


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
    path = find_files(source, "raster", "vector", "table")[0]
    if path.suffix.lower() == ".gpkg" or path.suffix.lower() == ".txt":  # either may hold a raster
        import rasterio

        try:
            with rasterio.open(path, driver="GPKG" if path.suffix.lower() == ".gpkg" else "AAIGrid"):
                return "raster"
        except rasterio.RasterioIOError:
            pass
    return _named_form(path) or "raster"


def input_files(source: Source) -> list[Path]:
    """Every local file behind a source, sidecars, tiles and VRT members too, after any download."""
    return sorted(_with_companions(_outer_and_member(source)[0], set()))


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
            for member in _vrt_members(path):
                _with_companions(member, found)
    return found


def _vrt_members(path: Path) -> list[Path]:
    from floodbook.io.bands import open_dataset

    with open_dataset(str(path)) as dataset:
        return [Path(name) for name in dataset.files]
