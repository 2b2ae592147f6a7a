import shutil
import struct

import numpy as np
import psutil
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from pyproj import Transformer
from rasterio.windows import Window
from scipy import ndimage
from scipy.io import netcdf_file

from floodbook.grid import Grid
from floodbook.io import rasters, units
from floodbook.io.dem import read_dem
from floodbook.io.files import form_of, input_files
from floodbook.io.layers import open_measurements
from floodbook.io.rasters import Raster
from floodbook.io.sources import Dem, Measurements, Source
from floodbook.io.warping import Warped
from floodbook.messages import FloodbookError


def read(path, grid, **settings):
    source = Source(path=path, **settings)
    assert form_of(source) == "raster"
    return Warped(Raster(source), grid, "nearest").read_all()


@pytest.mark.parametrize(
    ("name", "driver"),
    [
        ("a.asc", "AAIGrid"),
        ("a.txt", "AAIGrid"),
        ("a.bil", "EHdr"),
        ("a.nc", "netCDF"),
        ("a.vrt", "VRT"),
        ("a.img", "HFA"),
        ("a.gpkg", "GPKG"),
        ("plain", "GTiff"),
        ("Höhe {1} =1+1.TIF", "GTiff"),
    ],
)
def test_formats(raster, grid, hill, tmp_path, name, driver):
    rasterio.shutil.copy(raster(hill), tmp_path / name, driver=driver)
    np.testing.assert_array_equal(read(tmp_path / name, grid), hill)
    assert (tmp_path / "raster.tif" in input_files(Source(path=tmp_path / name))) == (driver == "VRT")


def test_esri_binary_grid(grid, hill, tmp_path):
    """GDAL cannot write one, so this lays out a grid of one uncompressed float tile."""
    folder, start = tmp_path / "dem", struct.pack(">i20xi72x", 0x270A, 54)
    folder.mkdir()
    layout = struct.pack(">8s8x2i232x2d16x5i", b"GRID1.2", 2, 1, 10, 10, 1, 1, 50, 1, 40)
    (folder / "hdr.adf").write_bytes(layout)
    (folder / "dblbnd.adf").write_bytes(struct.pack(">4d", *grid.bounds))
    (folder / "sta.adf").write_bytes(struct.pack(">4d", 100, 350, 225, 72))
    (folder / "w001001.adf").write_bytes(start + struct.pack(">h", 4000) + hill.astype(">f4").tobytes())
    (folder / "w001001x.adf").write_bytes(start[:4] + b"\xff\xff" + start[6:] + struct.pack(">2i", 50, 4000))
    for path in (folder, folder / "hdr.adf", tmp_path):
        np.testing.assert_array_equal(read(path, grid, crs=32632), hill)


def test_bands_are_chosen_and_pictures_refused(raster, grid, hill):
    path = raster([hill, hill + 1], descriptions=("may", "june"))
    with pytest.raises(FloodbookError, match=r"may, june.*`layer`"):
        read(path, grid)
    assert read(path, grid, layer="june")[0, 0] == read(path, grid, layer=2)[0, 0] == 101
    with pytest.raises(FloodbookError, match="RGB"):
        read(raster(np.ones((3, 40, 50), "uint8")), grid)


def test_netcdf_variables_in_degrees(tmp_path, grid):
    with netcdf_file(tmp_path / "climate.nc", "w") as file:
        for name, unit, values in (("lat", "degrees_north", [44, 45, 46]), ("lon", "degrees_east", [8, 9, 10])):
            file.createDimension(name, 3)
            axis = file.createVariable(name, "d", (name,))
            axis[:], axis.units = values, unit
        for offset, name in enumerate(("rain", "snow")):
            file.createVariable(name, "f", ("lat", "lon"))[:] = np.arange(9).reshape(3, 3) + offset
    with pytest.raises(FloodbookError, match="rain, snow"):
        read(tmp_path / "climate.nc", grid)
    assert (read(tmp_path / "climate.nc", grid, layer="snow") == 5).all()


@pytest.mark.parametrize("conventions", ["CF-1.6", ""])
@pytest.mark.parametrize("order", [("time", "lat", "lon"), ("time", "lon", "lat"), ("lon", "lat")])
@pytest.mark.parametrize("latitudes", [[44, 45, 46], [47, 46, 45], [48, 47, 46, 45]])
def test_netcdf_in_any_order_of_dimensions(tmp_path, grid, conventions, order, latitudes):
    axes = {"time": [0, 1], "lat": latitudes, "lon": [9, 10, 11]}
    with netcdf_file(tmp_path / "rain.nc", "w") as file:
        file.Conventions = conventions
        for name, unit in zip(axes, ("days since 2020-01-01", "degrees_north", "degrees_east"), strict=True):
            file.createDimension(name, len(axes[name]))
            axis = file.createVariable(name, "d", (name,))
            axis[:], axis.units = axes[name], unit
        places = dict(zip(order, np.meshgrid(*map(axes.get, order), indexing="ij"), strict=True))
        for name in "rain", "snow":
            file.createVariable(name, "f", order)[:] = 100 * places["lat"] + places["lon"] + places.get("time", 1) / 2
    assert (read(tmp_path / "rain.nc", grid, layer="rain:2") == 4509.5).all()


def test_the_overview_holds_true_pixels_not_the_files_averages(raster, tmp_path):
    codes = np.random.default_rng(0).choice(np.uint8([0, 42, 255]), (2400, 2400))
    rasterio.shutil.copy(raster(codes), tmp_path / "cog.tif", driver="COG", compress="NONE")
    picked = np.linspace(0, 2399, 1024).round().astype(int)
    np.testing.assert_array_equal(Raster(Source(path=tmp_path / "cog.tif")).overview, codes[np.ix_(picked, picked)])


def test_a_missing_or_wrong_crs_is_refused_until_set(raster, grid, hill):
    for crs in (None, "EPSG:4326"):
        path = raster(hill, crs=crs)
        with pytest.raises(FloodbookError, match=r"raster\.tif.*`crs` setting"):
            read(path, grid)
        np.testing.assert_array_equal(read(path, grid, crs=32632), hill)


def test_damaged_files_are_refused(raster, grid, hill, text):
    path = raster(hill)
    path.write_bytes(path.read_bytes()[:4000])
    for broken in (path, text("<html>", "page.tif")):
        with pytest.raises(FloodbookError, match=broken.name):
            Raster(Source(path=broken)).read(Window(0, 0, 50, 40))


SECOND = 1 / 3600


def heights(folder, **settings):
    dem = read_dem(Dem(path=folder, **settings))
    return Grid.of(dem), dem.to_numpy()


@pytest.fixture
def halves(raster, grid, tmp_path):
    """Write the west and east halves of two arrays as tiles, each with its own tags."""

    def write(west, east, west_tags=None, **east_tags):
        raster(west[:, :25], "tiles/a.tif", **(west_tags or {}))
        raster(east[:, 25:], "tiles/b.tif", transform=grid.transform @ Affine.translation(25, 0), **east_tags)
        return tmp_path / "tiles"

    return write


def test_overlapping_tiles_in_a_folder_or_zip(raster, grid, hill, tmp_path):
    east = hill[:, 20:].copy()
    east[:, :5] = -1
    raster(hill[:, :30], "tiles/a & b.tif")
    raster(east, "tiles/deep/B.TIF", transform=grid.transform @ Affine.translation(20, 0), nodata=-1)
    for path in (tmp_path / "tiles", shutil.make_archive(tmp_path / "all", "zip", tmp_path / "tiles")):
        np.testing.assert_array_equal(heights(path)[1], hill)
    raster(hill, "tiles/flood.tif")
    with pytest.raises(FloodbookError, match=r"deep/B\.TIF, flood\.tif.*same area"):
        heights(tmp_path / "tiles")


@pytest.mark.parametrize(
    "places",
    [
        [
            (4326, Affine(SECOND, 0, 12, 0, -SECOND, 50)),
            (4326, Affine(1.5 * SECOND, 0, 12, 0, -SECOND, 50 + 60 * SECOND)),
        ],
        [(32632, Affine(30, 0, 713_400, 0, -30, 5_543_800)), (32633, Affine(25, 0, 284_800, 0, -25, 5_543_700))],
        [(32632, Affine(30, 0, 713_400, 0, -30, 5_543_800)), (32632, Affine(30, 0, 715_190, 0, 30, 5_542_010))],
    ],
    ids=["copernicus", "two zones", "shifted and south-up"],
)
def test_a_plane_in_unlike_tiles_has_no_seam_or_stripes(raster, tmp_path, places):
    def plane(crs, x, y):
        east, north = Transformer.from_crs(crs, "+proj=aeqd +lat_0=50 +lon_0=12", always_xy=True).transform(x, y)
        return 500 - 0.08 * east + 0.06 * north

    for number, (crs, transform) in enumerate(places):
        values = plane(crs, *(transform @ tuple(np.indices((60, 60))[::-1] + 0.5)))
        values[20:24, 20:24] = -32768
        raster(values, f"tiles/{number}.tif", crs=crs, transform=transform)
    grid, dem = heights(tmp_path / "tiles")
    errors = dem - plane(grid.crs, *grid.centres(*np.indices(grid.shape)))
    assert np.nanquantile(np.abs(errors), 0.995) < 0.002
    assert np.nanmax(np.abs(errors)) < 2
    assert ndimage.label(np.isfinite(dem))[1] == 1
    assert np.isfinite(dem).sum() * grid.cell_km2 > 4.75


def test_tiles_in_different_units_scales_and_types(halves, hill):
    folder = halves(hill, hill / 0.3048, {"units": ["m"]}, units=["ft"])
    for settings in {}, {"units": "m"}:
        np.testing.assert_allclose(heights(folder, **settings)[1], hill, rtol=1e-6)
    folder = halves(hill, np.int16((hill - 50) * 80), scales=[0.125], offsets=[500], units=["dm"])
    with pytest.raises(FloodbookError, match=r"in dm, and others state no unit.*`dem\.units`"):
        heights(folder)
    np.testing.assert_allclose(heights(folder, units="m")[1], hill, rtol=1e-6)
    np.testing.assert_array_equal(heights(halves(hill, hill, units=["metre"]))[1], hill)
    with pytest.raises(FloodbookError, match=r"b\.tif is in 'fathom'"):
        heights(halves(hill, hill, {"units": ["m"]}, units=["fathom"]))


def test_each_tiles_mask_band_is_applied(halves, hill):
    folder = halves(hill, hill)
    with rasterio.open(folder / "b.tif", "r+") as file:
        file.write_mask(hill[:, 25:] > 200)
    np.testing.assert_array_equal(np.isnan(heights(folder)[1]), (hill <= 200) & (np.arange(50) >= 25))


def test_unlike_tiles_keep_their_codes_and_their_people(raster, grid, tmp_path):
    codes = np.random.default_rng(0).choice(np.uint8([0, 42, 255]), (2, 20, 20))
    raster(codes[0], "tiles/a.tif")
    raster(codes[1], "tiles/b.tif", transform=grid.transform @ Affine(3, 0, 20, 0, 2, 0))
    found = Raster(Source(path=tmp_path / "tiles")).overview
    np.testing.assert_array_equal(found[:, 20:], codes[1].repeat(2, 0).repeat(3, 1))
    people = open_measurements(Measurements(path=tmp_path / "tiles", nodata=255), units.POPULATION, grid).overview
    assert np.nansum(people) == pytest.approx(42 * (codes == 42).sum(), rel=1e-4)


def test_few_tiles_are_open_at_once(raster, grid, hill, tmp_path, monkeypatch):
    monkeypatch.setattr(rasters, "MOST_OPEN", 2)
    for left in range(0, 50, 5):
        raster(hill[:, left : left + 5], f"tiles/{left}.tif", transform=grid.transform @ Affine.translation(left, 0))
    mosaic = Raster(Source(path=tmp_path / "tiles"))
    for _ in range(2):
        np.testing.assert_array_equal(mosaic.read(grid.whole), hill)
    assert sum(str(tmp_path) in file.path for file in psutil.Process().open_files()) == 2
