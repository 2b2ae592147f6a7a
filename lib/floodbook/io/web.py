"""Requests to the web: the mirror, retries, and files that are read by ranges and kept in the cache."""

import hashlib
import io
import os
import re
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from floodbook.messages import FloodbookError
from floodbook.places import cache_folder

Result = TypeVar("Result")
Range = tuple[int, int]
"""A first byte, and the one past the last."""

MIRROR_VARIABLE = "FLOODBOOK_MIRROR"
PAUSES = (0, 0.5, 1, 2)  # seconds before each attempt
TIMEOUT_SECONDS = 30
LONGEST_PAUSE = 30  # where a server asks for one
PASSING_FAULTS = (403, 408, 429, *range(500, 600))
WEB_PAGE = re.compile(rb"(?i)\s*<(!doctype )?html")

CHUNK = 2**14
"""The least that is asked for of a file's header."""
PIECE = 2**22
"""Ranges that follow each other are asked for together, up to this size."""
GAP = 16  # a COG has a few bytes between its blocks


def mirrored(url: str) -> str:
    """The address to ask: with FLOODBOOK_MIRROR, `https://HOST/PATH` is `MIRROR/HOST/PATH`."""
    mirror = os.environ.get(MIRROR_VARIABLE, "").strip()
    if mirror and not mirror.startswith(("http://", "https://")):
        raise FloodbookError(f"{MIRROR_VARIABLE} must be an address that begins with http:// or https://.")
    if not mirror or not url.startswith("https://") or url.startswith(mirror):
        return url
    return f"{mirror.rstrip('/')}/{url.removeprefix('https://')}"


def mirror_host() -> str:
    """The mirror's host, without any password; or ""."""
    return urlsplit(os.environ.get(MIRROR_VARIABLE, "").strip()).hostname or ""


class UnavailableError(FloodbookError):
    """An address gave nothing. `status` is the server's last answer, if it gave one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def request(url: str, take: Callable[[Any], Result], patience: float = TIMEOUT_SECONDS, **options: Any) -> Result:
    """What `take` makes of a response. A fault that may pass, in either, is tried again. `json` is posted."""
    import requests

    method, tries, asked = "GET" if options.get("json") is None else "POST", 0, ""
    for pause in PAUSES:
        time.sleep(min(int(asked), LONGEST_PAUSE) if asked.isdecimal() else pause)
        tries += 1
        try:
            with requests.request(method, mirrored(url), stream=True, timeout=patience, **options) as response:
                asked = response.headers.get("Retry-After", "")
                response.raise_for_status()
                return take(response)
        except requests.RequestException as error:
            status, problem = None if error.response is None else error.response.status_code, fault(error)
            if status and status not in PASSING_FAULTS:
                break
    through = f" through the mirror {mirror_host()}" * (mirrored(url) != url)
    raise UnavailableError(
        f"{url} could not be fetched{through} ({problem}{f'; {tries} tries' * (tries > 1)}).", status
    )


def fault(error: Any) -> str:
    """What went wrong with a request, without its address, which may hold a mirror's password."""
    if error.response is not None:
        return f"HTTP {error.response.status_code} {error.response.reason}".strip()
    kinds = {
        "timed out|Timeout": "a timeout",
        "SSLError": "its certificate is not trusted; behind a proxy, set REQUESTS_CA_BUNDLE",
        "ChunkedEncodingError": "it was cut off",
        "ConnectionError|ProxyError": "no connection",
    }
    return next((words for pattern, words in kinds.items() if re.search(pattern, repr(error))), type(error).__name__)


def document(url: str, parse: Callable[[bytes], Result], **options: Any) -> Result:
    """A service's reply, or a refusal if `parse` does not find in it what it looks for."""
    return _parsed(url, request(url, lambda response: response.content, **options), parse)


def kept_document(url: str, parse: Callable[[bytes], Result]) -> Result:
    """The same of a file, such as a list of tiles. It is known to be whole, and stays in the cache."""
    remote = Remote(url)
    for piece in remote.lacking(remote.whole()):
        remote.fetch(piece)
    try:
        return _parsed(url, remote.path.read_bytes(), parse)
    except FloodbookError:
        remote.discard()
        raise


def _refuse_web_page(url: str, start: bytes) -> None:
    if WEB_PAGE.match(start):
        raise FloodbookError(f"{url} gives a web page, such as a sign-in, and not the data.")


def _parsed(url: str, content: bytes, parse: Callable[[bytes], Result]) -> Result:
    _refuse_web_page(url, content)
    try:
        return parse(content)
    except (ValueError, LookupError, TypeError, AttributeError, SyntaxError) as error:
        raise FloodbookError(f"{url} does not give what it should ({error!r:.100}).") from error


class Remote(io.RawIOBase):
    """A file on a server. The bytes that have been fetched lie at their own places in the sparse file `path`.

    An empty file beside it names each range that is whole there, so a later process goes on where this one stopped.
    Each version of the file has a folder of its own.
    """

    def __init__(self, url: str, patience: float = TIMEOUT_SECONDS) -> None:
        self.url, self._patience, self._position = url, patience, 0
        self.failure: FloodbookError | None = None
        """Why a read failed, in case its caller went on regardless."""
        self._version, self.ranged, start = self._ask((0, CHUNK), _opening)
        self.size, self.etag, self.modified = self._version
        _refuse_web_page(url, start)
        if not self.size:
            raise FloodbookError(f"The server of {url} gives no length for it, so a part could pass for the whole.")
        key = hashlib.sha256(repr((url, self.size, self.etag or self.modified)).encode() + start).hexdigest()[:16]
        self.path = cache_folder() / "open_data" / key / re.sub(r"[^\w.-]", "_", "_" + url.split("?")[0][-60:])
        if not self.path.exists():
            self.discard()
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
        names = (mark.stem.partition("-") for mark in self.path.parent.glob("*.held"))
        self._held = [(int(first), int(end)) for first, _, end in names]
        if self.lacking([(0, len(start))]):
            self._keep(0, len(start), [start])

    def lacking(self, ranges: Iterable[Range]) -> list[Range]:
        """The pieces to fetch, so that all of these ranges are held."""
        pieces: list[Range] = []
        for first, end in sorted(set(ranges)):
            if end > self.size:
                raise FloodbookError(f"{self.url} is cut short on its server: it ends at byte {self.size:,}.")
            if first == end or any(start <= first and end <= stop for start, stop in self._held):
                continue
            if pieces and first <= pieces[-1][1] + GAP and end <= pieces[-1][0] + PIECE:
                first = pieces.pop()[0]
            pieces.append((first, end))
        return pieces if self.ranged or not pieces or not self._held else [(0, self.size)]

    def whole(self) -> list[Range]:
        """Ranges that make up the file."""
        return [(first, min(first + PIECE, self.size)) for first in range(0, self.size, PIECE)]

    def fetch(self, piece: Range) -> None:
        """Download a piece. Thread-safe."""

        def take(response: Any) -> None:
            size, etag, modified = _version(response)
            if (size, etag or modified) != (self.size, self.etag or self.modified):
                raise FloodbookError(f"{self.url} changed on its server while it was being read. Try again.")
            first, end = piece if response.status_code == 206 else (0, self.size)
            if response.status_code == 206 and f" {first}-{end - 1}/" not in response.headers["Content-Range"]:
                raise FloodbookError(f"The server of {self.url} sends other bytes than those asked for.")
            self._keep(first, end, response.iter_content(2**16))

        self._ask(piece, take)

    def discard(self) -> None:
        """Forget what has been fetched."""
        for mark in self.path.parent.glob("*.held"):
            mark.unlink(missing_ok=True)

    def readinto(self, buffer: Any) -> int:
        first, end = self._position, min(self._position + len(buffer), self.size)
        try:
            for piece in self.lacking(
                (at, min(at + CHUNK, self.size)) for at in range(first - first % CHUNK, end, CHUNK)
            ):
                self.fetch(piece)
        except FloodbookError as error:
            self.failure = error
            raise
        with self.path.open("rb") as file:
            file.seek(first)
            count = file.readinto(memoryview(buffer)[: max(end - first, 0)])
        self._position += count
        return count

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def _ask(self, piece: Range, take: Callable[[Any], Result]) -> Result:
        headers = {"Range": f"bytes={piece[0]}-{piece[1] - 1}", "Accept-Encoding": "identity"}
        return request(self.url, take, self._patience, headers=headers)

    def _keep(self, first: int, end: int, chunks: Iterable[bytes]) -> None:
        import requests

        with self.path.open("r+b") as file:
            file.seek(first)
            file.writelines(chunks)
            if file.tell() != end:
                raise requests.exceptions.ChunkedEncodingError
            file.flush()
            os.fsync(file.fileno())
        self.path.with_name(f"{first}-{end}.held").touch()
        self._held.append((first, end))


def _opening(response: Any) -> tuple[tuple[int, str, str], bool, bytes]:
    """A file's version, whether its server honours ranges, and its first bytes."""
    return _version(response), response.status_code == 206, next(response.iter_content(CHUNK), b"")


def _version(response: Any) -> tuple[int, str, str]:
    """A file's length, or 0 if that is not given; its ETag; and its date."""
    headers = response.headers
    size = headers.get("Content-Range" if response.status_code == 206 else "Content-Length", "").rpartition("/")[2]
    return int(size) if size.isdigit() else 0, headers.get("ETag", ""), headers.get("Last-Modified", "")
