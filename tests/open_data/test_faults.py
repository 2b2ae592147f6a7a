"""What crosses the network, and what happens when a server or a file is at fault."""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.windows import from_bounds

import floodbook as fb
from floodbook.io import web
from floodbook.io.open_data import products

HOME = (-51.23, -30.43, -51.2, -30.4)
SEAM = (-51.01, -30.43, -50.99, -30.4)
FLAT = lambda value: lambda x, y: np.full(x.shape, value)  # noqa: E731


def fetch(name, bounds=HOME, **options):
    dates = {"dates": ["2024-05-06"] * 2} if name == "gfm" else {}
    return Path(fb.fetch_open_data(name, bounds, **{"say": lambda line: None} | dates | options).path)


def extracts():
    return [path for path in Path("open_data").rglob("*") if path.is_file()]


def rough(x, y):
    return 100 + np.random.default_rng(0).uniform(0, 9, x.shape)


def test_a_30_km_square_takes_little_more_than_its_blocks_and_says_so_first(serve):
    square = (76.75, 8.4, 77.02, 8.67)
    mirror, said = serve(np.add(square, [-0.1, -0.1, 0.1, 0.1])), []
    mirror.earth.heights = rough
    fetch("copernicus", square, say=lambda line: said.append((line, mirror.bytes_of())))
    blocks = whole = 0
    for path in mirror.earth.folder.rglob("*.tif"):
        with rasterio.open(path) as file:
            under = from_bounds(*square, file.transform)
            covered = [place for place, window in file.block_windows(1) if rasterio.windows.intersect(window, under)]
            blocks, whole = blocks + sum(file.block_size(1, *place) for place in covered), whole + path.stat().st_size
    assert blocks < mirror.bytes_of() <= 2 * blocks < 1.5 * whole
    line, before = said[1]
    assert before < 1e5 and float(re.match(r"Fetching ([\d.]+) MB", line)[1]) == pytest.approx(blocks / 1e6, abs=0.6)


def test_an_extract_is_fetched_once_and_its_receipt_names_the_public_address(serve, monkeypatch):
    mirror = serve(HOME)
    monkeypatch.setenv("FLOODBOOK_MIRROR", mirror.url.replace("//", "//me:secret@"))
    path, asked = fetch("copernicus"), len(mirror.requests)
    assert fetch("copernicus") == path and len(mirror.requests) == asked
    text, content = path.with_suffix(".json").read_text("utf-8"), path.read_bytes()
    name = "Copernicus_DSM_COG_10_S31_00_W052_00_DEM"
    assert json.loads(text)["files"][0]["address"] == f"https://copernicus-dem-30m.s3.amazonaws.com/{name}/{name}.tif"
    assert "secret" not in text
    path.write_bytes(content + b"edited")
    with pytest.raises(fb.FloodbookError, match="has changed since it was fetched"):
        fetch("copernicus")
    path.unlink()
    assert fetch("copernicus").read_bytes() == content and len(mirror.requests) == asked + 1


@pytest.mark.parametrize("fault", [403, 503, "cut"])
@pytest.mark.parametrize("name", products())
def test_a_lasting_fault_in_one_file_is_tried_again_and_refused_by_name(serve, name, fault):
    mirror, victims = serve(SEAM), []
    mirror.earth.scenes = {"2024-05-06": {"ensemble_flood_extent": FLAT(1), "exclusion_mask": FLAT(0)}}

    def fail(address, first):
        victims.extend([address] * (not victims and address.endswith((".tif", ".zip"))))
        return fault if address in victims else None

    mirror.fault = fail
    with pytest.raises(fb.FloodbookError, match=f"{name}: .*({fault}).*4 tries") as refusal:
        fetch(name, SEAM)
    assert victims[0] in str(refusal.value) and mirror.requests.count(victims[0]) >= 4 and not extracts()


@pytest.mark.parametrize("fault", [403, 404, 503, "cut", "stall", "new"])
def test_a_fault_among_the_blocks_is_refused_and_the_next_fetch_is_whole(serve, monkeypatch, fault):
    mirror = serve(HOME)
    expected = fetch("copernicus", folder="clean").read_bytes()
    monkeypatch.setenv("FLOODBOOK_CACHE", "other")
    monkeypatch.setitem(products(), "copernicus", products()["copernicus"].model_copy(update={"patience": 0.3}))
    mirror.fault = lambda address, first: fault if first else None
    with pytest.raises(fb.FloodbookError, match={"stall": "a timeout", "new": "changed on"}.get(fault, str(fault))):
        fetch("copernicus")
    assert not extracts()
    turns = itertools.cycle([503, "cut", None])
    mirror.fault = lambda address, first: next(turns)
    assert fetch("copernicus").read_bytes() == expected


@pytest.mark.parametrize("listing", [None, 503, 404, b"\n", b"Copernicus_DSM_COG_10_N0", b"<html>Sign in</html>"])
@pytest.mark.parametrize("status", [403, 404])
def test_only_its_list_can_make_a_tile_sea(serve, status, listing):
    mirror = serve(SEAM)
    mirror.fault = lambda address, first: status if "W051" in address else listing if ".txt" in address else None
    with pytest.raises(fb.FloodbookError, match=f"W051.*HTTP {status}"):
        fetch("copernicus", SEAM)
    mirror = serve(SEAM)
    mirror.earth.absent, mirror.fault = "W051", lambda address, first: status if "W051" in address else None
    assert rasterio.open(fetch("copernicus", SEAM)).read(1)[:, -9:].max() == 0


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("copernicus", {"dtype": "int16"}, "int16, and not one band of float32"),
        ("copernicus", {"values": FLAT(-9999)}, "holds -9999, and not -500 to 9000"),
        ("copernicus", {"values": FLAT(np.nan)}, "holds nan"),
        ("copernicus", {"values": FLAT(-32767), "nodata": -32767}, "holds -32767"),
        ("copernicus", {"nodata": 0}, "its nodata is 0"),
        ("copernicus", {"scale": 0.1}, "a scale of 0.1"),
        ("copernicus", {"crs": "EPSG:3857"}, "its CRS is EPSG:3857"),
        ("copernicus", {"crs": None}, "no CRS"),
        ("copernicus", {"transform": Affine(1 / 1200, 0, -52, 0, -1 / 1200, -30)}, "its pixels measure"),
        ("copernicus", {"transform": Affine(1 / 3600, 0, -52, 0, -1 / 3600, -31)}, "not the place that its name gives"),
        ("copernicus", {"transform": Affine(1 / 1800, 0, -52, 0, -1 / 3600, -30)}, "not the place that its name gives"),
        ("worldcover", {"values": FLAT(11)}, "holds 11"),
        ("jrc_water", {"values": FLAT(150)}, "holds 150"),
        ("ghs_pop", {"values": FLAT(-5)}, "holds -5"),
        ("ghs_pop", {"crs": "EPSG:3857"}, "its CRS"),
        ("chelsa", {"values": FLAT(30000)}, "holds 30000"),
        ("hydrorivers", lambda reaches: reaches.drop(columns="UPLAND_SKM"), "no column of numbers named UPLAND_SKM"),
        ("hydrorivers", lambda reaches: reaches.to_crs(3857), "its CRS is EPSG:3857"),
    ],
)
def test_a_surprise_is_refused(serve, name, change, words):
    serve(HOME).earth.changes = {"reaches" if callable(change) else "": change}
    with pytest.raises(fb.FloodbookError, match=f"{name}: https://.* is not what that source should give: .*{words}"):
        fetch(name)
    assert not extracts()


@pytest.mark.parametrize("name", ["copernicus", "ghs_pop"])
@pytest.mark.parametrize("content", [b"<!DOCTYPE html><title>Sign in</title>", b"nonsense" * 9000, None])
def test_a_file_that_is_something_else_or_half_there_is_refused(serve, name, content):
    mirror = serve(HOME)
    mirror.fault = lambda address, first: content or mirror.earth.file(address).read_bytes()[:20_000]
    with pytest.raises(fb.FloodbookError, match=f"{name}: .*(web page|is not what|cut short)"):
        fetch(name)


@pytest.mark.parametrize("name", ["jrc_water", "ghs_pop"])
def test_a_server_that_ignores_ranges_gives_the_same_extract(serve, monkeypatch, name):
    mirror = serve(HOME)
    expected, mirror.ranges = fetch(name, folder="ranged").read_bytes(), False
    monkeypatch.setenv("FLOODBOOK_CACHE", "other")
    assert fetch(name, say=(said := []).append).read_bytes() == expected
    assert f"Fetching {np.ceil(mirror.sent[-1][1] / 1e5) / 10:.1f} MB" in said[1]


def test_a_killed_fetch_goes_on_from_the_blocks_that_it_had(serve, monkeypatch):
    mirror = serve(SEAM)
    mirror.earth.heights = rough
    expected, whole = fetch("copernicus", SEAM, folder="clean").read_bytes(), mirror.bytes_of()
    monkeypatch.setenv("FLOODBOOK_CACHE", "other")

    def kill(address, first):
        if first and "W051" in address:
            if len(list(Path("other").rglob("*.held"))) > 2:
                os.kill(process.pid, signal.SIGKILL)
            return 503

    mirror.fault = kill
    process = subprocess.Popen(
        [sys.executable, "-c", f"import floodbook; floodbook.fetch_open_data('copernicus', {SEAM})"]
    )
    assert process.wait() == -signal.SIGKILL and not extracts()
    mirror.fault, mirror.sent = lambda address, first: None, []
    assert fetch("copernicus", SEAM).read_bytes() == expected
    assert mirror.bytes_of("W052") == web.CHUNK < mirror.bytes_of() < whole


def test_the_mirror_serves_a_studys_own_urls_too(serve):
    mirror = serve(HOME)
    (mirror.earth.folder / "example.org").mkdir(parents=True)
    (mirror.earth.folder / "example.org/dem.tif").write_bytes(fb.demo_file("dem.tif").read_bytes())
    turns = iter([403, None])
    mirror.fault = lambda address, first: next(turns)
    assert fb.read_dem("https://example.org/dem.tif", cell_size=500).count() and len(mirror.requests) == 2


@pytest.mark.parametrize(("name", "tile"), [("jrc_water", "60W_30S"), ("ghs_pop", "R13_C14")])
def test_a_lost_tile_of_land_is_not_taken_for_sea(serve, name, tile):
    serve(land := (-54.1, -30.01, -54.05, -29.99) if name == "jrc_water" else (-55.05, -30.01, -54.95, -29.99))
    assert len(json.loads(fetch(name, land).with_suffix(".json").read_text("utf-8"))["files"]) == 2
    serve(land).earth.absent = tile
    with pytest.raises(fb.FloodbookError, match=f"{tile}.*HTTP 404"):
        fetch(name, land, folder="again")


def test_a_tile_of_sea_may_be_absent(serve):
    serve(shore := (-50.25, -29.99, -50.15, -29.95)).earth.absent = "50W_30S"
    receipt = fetch("jrc_water", shore, margin_km=20).with_suffix(".json")
    assert len(json.loads(receipt.read_text("utf-8"))["absent"]) == 1


def test_soil_needs_every_depth(serve):
    mirror = serve(HOME)
    mirror.earth.soil = lambda grain, depth, x, y: np.where((depth == "5-15cm") & (x < -51.215), -32768, 300)
    assert rasterio.open(fetch("soilgrids")).read(1, masked=True).mask.mean() == pytest.approx(0.5, abs=0.05)
    empty = b"<VRTDataset><GeoTransform>0,1,0,0,0,-1</GeoTransform></VRTDataset>"
    mirror.fault = lambda address, first: empty if address.endswith("clay_60-100cm_mean.vrt") else None
    with pytest.raises(fb.FloodbookError, match="no tile here of clay at 60-100cm"):
        fetch("soilgrids", folder="again")


def test_a_lost_radar_scene_is_left_out_only_by_name(serve):
    earth, dates = serve(HOME).earth, ["2024-05-06", "2024-05-07"]
    earth.scenes, earth.absent = {day: {"ensemble_flood_extent": FLAT(1)} for day in dates}, "05-07"
    with pytest.raises(fb.FloodbookError, match=r"2024-05-07.tif .*HTTP 404.*`without`"):
        fetch("gfm", dates=dates)
    with pytest.raises(fb.FloodbookError, match=r"`without` names 2024-05-09.tif"):
        fetch("gfm", dates=dates, without=["2024-05-09.tif"])
    receipt = fetch("gfm", dates=dates, without=["2024-05-07.tif"]).with_suffix(".json")
    assert "leaves out the scenes of 2024-05-07.tif" in receipt.read_text("utf-8")
