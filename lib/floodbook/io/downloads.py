"""Files named by URL: taken from FLOODBOOK_DATA if it has them, else downloaded once into the cache."""

import glob
import hashlib
import os
import re
import time
from pathlib import Path
from urllib.parse import unquote, urlsplit

from floodbook.checksums import Checksum
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError, note
from floodbook.places import cache_folder, scratch

SHAPEFILE_PARTS = ("shx", "dbf", "prj")
PAUSES = (0, 0.5, 1, 2)  # seconds before each attempt
TIMEOUT_SECONDS = 30
PASSING_FAULTS = (408, 429, 500, 502, 503, 504)

_checksums: dict[Path, Checksum] = {}
_looked_at: set[Path] = set()  # downloads of unstated length that this run has fetched already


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
        for pause in PAUSES:
            time.sleep(pause)
            try:
                framed = _get(url, partial / path.name)
            except requests.RequestException as error:
                problem = str(error)
                if error.response is not None and error.response.status_code not in PASSING_FAULTS:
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

    with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response, path.open("w+b") as file:
        response.raise_for_status()
        file.writelines(response.iter_content(2**20))
        file.seek(0)
        if re.match(rb"(?i)\s*<(!doctype )?html", file.read(100)):
            raise FloodbookError(
                f"{url} gives a web page, such as a sign-in or a preview, and not the file. "
                "Give the address of the file itself, or fetch it yourself and give its path."
            )
        return "Content-Length" in response.headers or "chunked" in response.headers.get("Transfer-Encoding", "")
