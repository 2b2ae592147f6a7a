import hashlib
import os
import zipfile

import pytest

from floodbook.io import files
from floodbook.io.files import find_files, input_files
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError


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
