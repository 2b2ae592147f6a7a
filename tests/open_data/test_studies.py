"""From `floodbook new` to a report, and the settings that name open data."""

import html
import re
import shutil
from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely
from typer.testing import CliRunner

import floodbook as fb
from floodbook.io.open_data import products
from floodbook.workflow.cli.commands import app
from floodbook.workflow.study.loading import load_study

HOME = (-51.25, -30.45, -51.19, -30.39)
AREA = f"area: {{bounds: {list(HOME)}}}\n"


def command(*words):
    result = CliRunner().invoke(app, list(words), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def study(text):
    Path("study.yml").write_text(text, encoding="utf-8")
    return load_study("study.yml")


def folder_of(loaded):
    return Path(next(source.path for source in loaded.sources().values() if source.source)).parent.name


def test_bounds_alone_give_a_credited_report_that_runs_again_elsewhere_with_no_request(serve, monkeypatch):
    mirror = serve(HOME)
    inland = mirror.earth.heights
    mirror.earth.heights = lambda x, y: np.where(y < -30.44, 0, inland(x, y) - 97)
    command("new", "town", "--bounds", ",".join(map(str, HOME)))
    assert not mirror.requests
    run = fb.run_study("town", say=(said := []).append)
    assert re.fullmatch(r"  Fetching [\d.]+ MB: copernicus .*ghs_pop [\d.]+ MB\.", said[2])
    page = html.unescape((run.folder / "report.html").read_text("utf-8"))
    for name in ("copernicus", "hydrorivers", "jrc_water", "worldcover", "ghs_pop"):
        assert products()[name].notice.format(metres=30) in page and products()[name].credit in page
    for words in ("Nothing local has checked", "trees and roofs", "of the area is sea", "do not incur any liability"):
        assert words in page
    assert "S31_00_W052_00_DEM.tif" in page and "the mapped rivers and their" not in page and mirror.url not in page
    maps = {name: (run.folder / f"figures/{name}.svg").read_text("utf-8") for name in ("susceptibility", "factors_1")}
    assert all("produced using Copernicus WorldDEM-30" in text and "EC JRC/Google" in text for text in maps.values())
    exposure = run.table("exposure")
    assert exposure.area_km2.sum() == pytest.approx(5.77 * 5.54, rel=0.02)
    assert exposure.population.sum() == pytest.approx(200 * exposure.area_km2.sum(), rel=0.02)

    asked = len(mirror.requests)
    shutil.copytree("town", "handed/town")
    shutil.copytree("papermill_runs", "handed/papermill_runs")
    monkeypatch.setenv("FLOODBOOK_CACHE", "empty")
    assert command("run", "handed/town", "--runs", "handed/papermill_runs").count("current, skipped") == 6
    assert "No problems found" in command("check", "handed/town")
    assert len(mirror.requests) == asked


def test_sources_join_a_dem_of_ones_own_and_radar_is_its_record(serve):
    earth = serve(HOME).earth
    clear = lambda x, y: np.zeros(x.shape)  # noqa: E731
    flood = {"ensemble_flood_extent": lambda x, y: np.abs(earth.km(x, y)[0]) < 0.7, "reference_water_mask": clear}
    earth.scenes = {"2024-05-06": flood | {"exclusion_mask": lambda x, y: earth.cover(x, y) == 50}}
    fb.read_dem(fb.fetch_open_data("copernicus", HOME, "mine", margin_km=1)).rio.to_raster("dem.tif")
    study(
        "dem: dem.tif\ninventory: {source: gfm, dates: [2024-05-01, 2024-05-09]}\nland_cover: {source: worldcover}\n"
        "soil_group: {source: soilgrids}\nlayers: {rainfall: {source: chelsa}}\nrivers: {source: hydrorivers}\n"
    )
    printed = command("check", "study.yml")
    assert re.search(r"inventory +gfm_2024-05-01_2024-05-09.tif .* 7\d\.\d% +extent", printed)
    assert len(re.findall(r"(?m)^(land_cover|soil_group|layers.rainfall) .* 100.0%", printed)) == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("dem: {source: copernicus}", "needs an `area`"),
        (AREA + "dem: {source: copernikus}", "Did you mean 'copernicus'"),
        (AREA + "dem: {source: worldcover}", "It takes copernicus or 3dep"),
        (AREA + "dem: {source: copernicus, path: dem.tif}", "`path` or `source`, not both"),
        (AREA + "dem: {source: copernicus, resolution: 10}", "copernicus has 30 or 90"),
        (AREA + "dem: {source: copernicus, units: ft}", "`units`"),
        (AREA + "dem: {path: dem.tif, resolution: 10}", "set `grid.cell_size`"),
        (AREA + "dem: {source: 3dep}\ninventory: {source: gfm}", "first and last day"),
        (AREA + "dem: {source: 3dep}\ninventory: {source: gfm, dates: [2024-05-09, 2024-05-01]}", "first and last"),
        (AREA + "dem: {source: 3dep}\nlayers: {source: chelsa}", "A layer needs a name"),
        (AREA + "dem: {source: 3dep}\nlayers: {rain: {source: chelsa}}\nstorm_mm: rain", "holds no storm"),
        ("dem: dem.tif\narea: {bounds: [77.1, 8.4, 76.8, 8.7]}", "west is not west of east"),
        ("dem: dem.tif\narea: {bounds: [500000, 930000, 530000, 960000]}", "in degrees"),
    ],
)
def test_a_wrong_setting_is_named_before_any_request(serve, text, words):
    mirror = serve(HOME)
    with pytest.raises(fb.FloodbookError, match=re.escape(words)):
        study(text)
    assert not mirror.requests


def test_a_grid_that_is_too_large_is_refused_before_any_request(serve):
    mirror = serve(HOME)
    study("area: {bounds: [0, 0, 20, 20]}\ndem: {source: copernicus}")
    with pytest.raises(fb.FloodbookError, match=r"Set `grid.cell_size`"):
        fb.run_study("study.yml")
    assert not mirror.requests


def test_other_areas_and_margins_have_their_own_extracts(serve):
    serve(HOME)
    assert folder_of(study(AREA + "dem: {source: copernicus}")) == "-51.29_-30.48_-51.15_-30.36"
    assert folder_of(load_study(".", overrides="grid.margin_km=11")) == "-51.37_-30.55_-51.07_-30.29"
    assert folder_of(load_study(".", overrides=["area.bounds=179.9,0,-179.9,1"])) == "179.87_-0.03_180.13_1.03"


@pytest.mark.parametrize(
    ("bounds", "dem", "left_out"),
    [
        ("-76.85,41.15,-76.75,41.25", ("3dep", None), []),
        ("-77.5,40.5,-76.5,41.5", ("3dep", 30), []),
        ("-83.1,42.2,-82.9,42.4", ("copernicus", None), []),  # Detroit and Windsor
        ("-106.6,31.6,-106.3,31.9", ("copernicus", None), []),  # El Paso and Juárez
        ("-79.5,43.6,-79.3,43.8", ("copernicus", None), []),  # Toronto
        ("3, 4, 14, 14", ("copernicus", 90), ["land_cover"]),
        ("15 80.5 16 80.6", ("copernicus", None), ["water"]),
    ],
)
def test_new_chooses_sources_that_cover_the_area(serve, bounds, dem, left_out):
    serve(HOME)
    command("new", "town", "--bounds", bounds)
    loaded = load_study("town")
    assert (loaded.dem.source, loaded.dem.resolution) == dem
    assert {"area", "dem", "rivers", "water", "land_cover", "exposure.population"} - set(loaded.sources()) == {
        *left_out
    }
    text = Path("town/study.yml").read_text("utf-8")
    assert len(study(re.sub(r"(?m)^# (.*\{source: )", r"\1", text)).sources()) == len(loaded.sources()) + 3


@pytest.mark.parametrize(
    ("option", "given", "words"),
    [
        ("--bounds", "0,0,40,1", "over the limit of 3,000 km"),
        ("--bounds", "0,0,0.001,1", "111 m across"),
        ("--place", " ", "empty"),
        ("--area", "line.gpkg", "must hold polygons"),
    ],
)
def test_new_writes_nothing_for_an_area_that_cannot_be_mapped(serve, option, given, words):
    serve(HOME)
    geopandas.GeoSeries([shapely.box(*HOME).boundary], crs=4326).to_file("line.gpkg")
    with pytest.raises(fb.FloodbookError, match=words):
        command("new", "town", option, given)
    assert not Path("town").exists()


def test_a_boundary_is_copied_with_its_parts_wherever_it_lies(serve):
    serve(HOME)
    halves = [shapely.box(179.9, -17, 180, -16.9), shapely.box(-180, -17, -179.9, -16.9)]
    geopandas.GeoDataFrame(geometry=halves, crs=4326).to_file("island.shp")
    geopandas.GeoDataFrame(geometry=halves, crs=4326).to_crs(32760).to_file("island.gpkg")
    for name in ("island.shp", "island.gpkg"):
        command("new", name[-3:], "--area", name)
        Path(name).unlink()
        assert folder_of(load_study(name[-3:])) == "179.87_-17.03_180.13_-16.87"


def test_a_place_is_found_without_its_accents_and_namesakes_are_listed(serve):
    serve(HOME).earth.places = {
        "ADM0": [("Brazil", (-54, -33, -50, -29))],
        "ADM1": [("São Paulo", (-53, -25, -44, -20))],
        "ADM2": [("São Paulo", (-47, -24, -46, -23)), ("Guaíba", HOME), ("Guaíba do Sul", (-52, -31, -51, -30))],
    }
    for number, words in enumerate([["Brazil, guaiba"], ["BRA/GUAÍBA"], ["bra", "Guaiba"], ["BRA, ADM2B1"]]):
        command("new", str(number), "--place", *words)
        loaded = load_study(str(number))
        assert folder_of(loaded) == "-51.29_-30.48_-51.15_-30.36" and "CC BY 3.0" in loaded.area.credit
    assert "Saved São Paulo (ADM2)" in command("new", "city", "--place", "BRA, Sao Paulo", "--level", "2")
    assert "Saved Brazil (ADM0)" in command("new", "all", "--place", "Brazil")
    for place, words in {
        "BRA, Sao Paulo": r"(?s)2 such places.*ADM1, 5\d\d,\d{3} km².*ID ADM2B0",
        "BRA, Guaiva": "Did you mean 'Guaíba'",
        "Brasil, Guaíba": "Did you mean 'Brazil'",
        "XYZ, Guaíba": "Is XYZ the code of a country",
    }.items():
        with pytest.raises(fb.FloodbookError, match=words):
            command("new", "none", "--place", place)
    assert not Path("none").exists()


def test_check_tries_every_source_and_names_those_that_fail(serve, capsys):
    from floodbook.workflow.cli.fetching import check_sources

    mirror = serve(products()["gfm"].sample)
    mirror.earth.scenes = {"2024-05-08": {"ensemble_flood_extent": lambda x, y: x > -51.38}}
    mirror.earth.changes = {"occurrence": {"values": lambda x, y: np.full(x.shape, 255)}}
    mirror.fault = lambda address, first: 404 if "CHELSA" in address else None
    with pytest.raises(fb.FloodbookError, match=r"3 of 9 sources failed: 3dep, jrc_water, chelsa\."):
        check_sources([])
    printed = capsys.readouterr().out
    assert printed.count("OK: https://") == 6 and "pixels in ESRI:54009, with values from 2 to 2" in printed
    assert re.search("FAILED: chelsa: https://os.unil.*HTTP 404", printed) and not Path("open_data").exists()
    study("area: {bounds: [-51.45, -30.1, -51.31, -29.96]}\ndem: {source: copernicus}")
    assert command("fetch", "--check", "study.yml", "worldcover").count("OK: https://") == 2
