import functools
import hashlib
import http.server
import threading

import pytest

from floodbook.io.files import input_files
from floodbook.messages import FloodbookError
from floodbook.workflow.cli import fetching
from floodbook.workflow.study.loading import load_study


def test_fetched_files_serve_offline_and_one_failure_stops_nothing(tmp_path, monkeypatch):
    warmed = []
    monkeypatch.setattr(fetching, "_warm", lambda: warmed.append(True))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "dem.tif").write_bytes(b"heights")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, checksum = f"http://127.0.0.1:{server.server_port}/dem.tif", hashlib.sha256(b"heights").hexdigest()
        (tmp_path / "study.yml").write_text(f"dem: {{path: '{url}', sha256: '{checksum}'}}")
        try:
            with pytest.raises(FloodbookError, match="'nowhere' is not a study"):
                fetching.fetch_and_warm(["nowhere", str(tmp_path)])
        finally:
            server.shutdown()
    assert warmed and [path.read_bytes() for path in input_files(load_study(tmp_path).dem)] == [b"heights"]
