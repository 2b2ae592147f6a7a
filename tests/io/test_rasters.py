import struct

import numpy as np
import pytest
import rasterio.shutil
from rasterio.windows import Window
from scipy.io import netcdf_file

from floodbook.io.files import form_of, input_files
from floodbook.io.rasters import Raster
from floodbook.io.sources import Source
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
