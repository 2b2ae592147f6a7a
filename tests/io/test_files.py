import hashlib
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from floodbook.io import files
from floodbook.io.files import find_files, input_files, locate
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError, FloodbookWarning


@pytest.fixture
def archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "Data.ZIP", "w") as opened:
        for name in ("in/dem.tif", "__MACOSX/in/._dem.tif", "in/a.shp", "in/b.shp", "readme.txt", "../escape.dbf"):
            opened.writestr(name, name)
    return tmp_path / "Data.ZIP"


def test_a_zip_gives_the_named_or_the_only_fitting_member(archive):
    assert [path.read_text() for path in find_files(Source(path=archive), "raster")] == ["in/dem.tif"]
    member = find_files(Source(path=archive / "in/b.shp"), "vector")[0]
    assert member.read_text() == "in/b.shp" and (member.parents[1] / "escape.dbf").exists()
    assert input_files(Source(path=archive / "in/b.shp")) == [archive]
    for path in (archive, archive / "c.shp", archive / ".."):
        with pytest.raises(FloodbookError, match=r"in/a\.shp, in/b\.shp"):
            find_files(Source(path=path), "vector")


def test_a_file_replaced_at_the_same_size_and_date_is_seen(tmp_path):
    path, checksums = tmp_path / "a.zip", []
    for content in ("old", "new"):
        with zipfile.ZipFile(path, "w") as opened:
            opened.writestr("dem.tif", content)
        os.utime(path, (1e9, 1e9))
        checksums.append(hashlib.sha256(path.read_bytes()).hexdigest())
        assert find_files(Source(path=path, sha256=checksums[-1]), "raster")[0].read_text() == content
    with pytest.raises(FloodbookError, match="checksum"):
        input_files(Source(path=path, sha256=checksums[0]))


def test_huge_and_broken_zips_are_refused(archive, text, monkeypatch):
    with pytest.raises(FloodbookError, match="could not be unpacked"):
        find_files(Source(path=text("no zip", "broken.zip")), "raster")
    monkeypatch.setattr(files, "UNZIPPED_LIMIT_GB", 1e-8)
    with pytest.raises(FloodbookError, match="over the limit"):
        find_files(Source(path=archive), "raster")


def test_sidecars_belong_to_their_file(text):
    own = [text("", name) for name in ("a.DBF", "a.prj", "a.shp", "a.shx")]
    text("", "ab.dbf"), text("", "a.png")
    assert input_files(Source(path=own[2])) == own


def test_missing_and_changed_files(text, tmp_path):
    path = text("x", "floods.csv")
    with pytest.raises(FloodbookError, match=r"Did you mean 'floods\.csv'"):
        input_files(Source(path=tmp_path / "flood.csv"))
    with pytest.raises(FloodbookError, match="checksum"):
        input_files(Source(path=path, sha256="0" * 64))


BODY = b"ground" * 1000
CHECKSUM = hashlib.sha256(BODY).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        fault = self.server.faults.pop(0) if self.server.faults else self.path
        body = b"<!DOCTYPE html>Sign in" if "page" in fault else BODY
        self.send_response(404 if "absent" in fault else 503 if "busy" in fault else 200)
        if "unstated" not in self.path:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100] if "cut" in fault else body)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOODBOOK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("FLOODBOOK_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(files.web, "PAUSES", [0] * len(files.web.PAUSES))
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.asked, running.faults, running.url = [], [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


def test_a_shapefile_is_fetched_once_with_its_sidecars(server):
    source = Source(path=f"{server.url}/a.shp?raw=1", sha256=CHECKSUM, sidecars={"cpg": CHECKSUM})
    for _ in range(2):
        paths = input_files(source)
    assert [path.name for path in paths] == ["a.cpg", "a.dbf", "a.prj", "a.shp", "a.shx"] and len(server.asked) == 5
    paths[0].write_text("damaged")
    assert input_files(source)[0].read_bytes() == BODY


@pytest.mark.parametrize(
    ("name", "checksum", "message"),
    [
        ("a.tif", "0" * 64, "checksum"),
        ("cut.tif", None, "could not be downloaded"),
        ("absent.tif", CHECKSUM, "404"),
        ("unstated-cut.tif", CHECKSUM, "cut off"),
        ("page.tif", None, "gives a web page"),
    ],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, name, checksum, message):
    with pytest.raises(FloodbookError, match=message):
        input_files(Source(path=f"{server.url}/{name}", sha256=checksum))
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.mark.parametrize(("name", "checksum"), [("a.tif", None), ("a.tif", CHECKSUM), ("unstated.tif", CHECKSUM)])
def test_passing_faults_are_retried(server, name, checksum):
    server.faults += ["busy", "cut"]
    for _ in range(2):
        (path,) = input_files(Source(path=f"{server.url}/{name}", sha256=checksum))
    assert path.read_bytes() == BODY and len(server.asked) == 3
    path.write_bytes(BODY[:100])
    assert input_files(Source(path=f"{server.url}/{name}", sha256=checksum))[0].read_bytes() == BODY


def test_a_missing_file_is_asked_for_once(server):
    with pytest.raises(FloodbookError, match="404"):
        input_files(Source(path=f"{server.url}/absent.tif"))
    assert len(server.asked) == 1


@pytest.mark.parametrize(("cuts", "first"), [(1, BODY), (2, BODY[:100])], ids=["once", "twice alike"])
def test_a_download_of_unstated_length_is_never_kept_for_good(server, cuts, first):
    server.faults += ["cut"] * cuts
    source = Source(path=f"{server.url}/unstated.csv")
    for faults, expected in [([], first), ([], BODY), (["cut"] * 4, BODY), (["busy"] * 4, BODY)]:
        server.faults += faults
        files.look_again()
        with pytest.warns(FloodbookWarning, match="give its `sha256`"):
            assert input_files(source)[0].read_bytes() == expected
        asked = len(server.asked)
        assert input_files(source)[0].read_bytes() == expected and len(server.asked) == asked


@pytest.mark.skipif(os.name != "posix", reason="needs a umask")
def test_a_class_can_share_the_cache(server, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("in/a.tif", BODY)
    usual = os.umask(0o002)
    try:
        locate(Source(path=f"{server.url}/a.tif")), locate(Source(path=tmp_path / "a.zip"))
    finally:
        os.umask(usual)
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "cache").rglob("*")} == {0o664, 0o775}


def test_a_local_copy_with_the_right_checksum_comes_first(server, tmp_path):
    for folder, content in (("a", b"other"), ("b", BODY)):
        (tmp_path / "data" / folder).mkdir(parents=True)
        (tmp_path / "data" / folder / "dem.tif").write_bytes(content)
    assert input_files(Source(path=f"{server.url}/dem.tif", sha256=CHECKSUM)) == [tmp_path / "data/b/dem.tif"]
    assert not server.asked
