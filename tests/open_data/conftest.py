"""A mirror on loopback of a simulated Earth, whose files have the sources' names, sizes, layouts and formats.

A file is made when it is first asked for, and only its blocks near the place in `focus` are filled.
"""

import hashlib
import http.server
import json
import math
import re
import shutil
import threading
import time
import zipfile
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from pyproj import CRS, Transformer
from rasterio.windows import Window, from_bounds

from floodbook.io import web

IGH, MOLLWEIDE = "+proj=igh +datum=WGS84", "ESRI:54009"
SOIL_ORIGIN = Affine(250, 0, -19_949_750, 0, -250, 8_361_000)


def signed(letter, number):
    return int(number) * (-1 if letter.upper() in "SW" else 1)


class Earth:
    """A river runs south through the middle of `focus`. Each layer is a function of longitude and latitude."""

    def __init__(self, folder, focus):
        self.folder, self.focus = folder, focus
        self.x, self.y = (focus[0] + focus[2]) / 2, (focus[1] + focus[3]) / 2
        self.absent = "^$"
        """The names of the files that do not exist, and that no list holds."""
        self.changes = {}
        """By a pattern of names, what is wrong with those files: `dtype`, `crs`, `transform`, `scale` or `values`."""
        self.scenes = {}
        """By each radar scene's day, the functions of its assets."""
        self.equi7 = CRS(f"+proj=aeqd +lat_0={self.y - 5} +lon_0={self.x - 9} +x_0=5e6 +y_0=5e6 +datum=WGS84")
        self.places = {}

    def km(self, x, y):
        return ((x - self.x + 180) % 360 - 180) * 111 * math.cos(math.radians(self.y)), (y - self.y) * 111

    def heights(self, x, y):
        east, north = self.km(x, y)
        return 100 + 0.5 * north + 12 * np.sqrt((east - 0.4 * np.sin(north)) ** 2 + 0.01) + np.sin(3 * north) * east / 9

    def cover(self, x, y):
        return np.array([10, 30, 40, 50])[np.floor(np.add(*self.km(x, y))).astype(int) % 4]

    def water(self, x, y):
        east, north = self.km(x, y)
        return np.select([np.abs(east - 0.4 * np.sin(north)) < width for width in (0.03, 0.2)], [75, 74], 0)

    def people(self, x, y):
        return np.full(x.shape, 2.0)

    def rain(self, x, y):
        return 1500 + 10 * self.km(x, y)[0].clip(-99, 99)

    def soil(self, grain, depth, x, y):
        return np.full(x.shape, {"clay": 250, "sand": 400}[grain])

    def rivers(self):
        """The river, as a coarse map has it: 400 m astray."""
        x = (self.x + 0.4 / 111 / math.cos(math.radians(self.y)) + 180) % 360 - 180
        return [(shapely.LineString([(x, y + 0.05), (x, y)]), 5000.0) for y in self.y + np.arange(-10, 10) / 20]

    def file(self, address):
        """The path of the file at HOST/PATH, or None."""
        path = self.folder / address
        if not path.exists() and not re.search(self.absent, address):
            for pattern, make in self.makers().items():
                if found := re.fullmatch(pattern, address):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    make(path, *found.groups())
        return path if path.is_file() else None

    def makers(self):
        cover, pop = "esa-worldcover.s3.eu-central-1.amazonaws.com", "GHS_POP_E2025_GLOBE_R2023A_54009_100"
        name = r"Copernicus_DSM_COG_[13]0_([NS])(\d\d)_00_([EW])(\d{3})_00_DEM"
        soil = r"files.isric.org/soilgrids/latest/data/(clay|sand)/\1_(\d+-\d+cm)_mean"
        return {
            rf"copernicus-dem-([39]0)m.s3.amazonaws.com/({name})/\2.tif": self.copernicus,
            r"copernicus-dem-([39]0)m.s3.amazonaws.com/tileList.txt": self.tile_list,
            r"prd-tnm.s3.amazonaws.com/StagedProducts/Elevation/(13?)/TIFF/current/"
            r"(([ns])(\d\d)([ew])(\d{3}))/USGS_\1_\2.tif": self.usgs,
            rf"{cover}/v200/2021/map/ESA_WorldCover_10m_2021_v200_([NS])(\d\d)([EW])(\d{{3}})_Map.tif": self.worldcover,
            rf"{cover}/v100/2020/esa_worldcover_2020_grid.geojson": self.cover_list,
            r"storage.googleapis.com/global-surface-water/downloads2021/occurrence/"
            r"occurrence_(0(?=E)|[1-9]\d*0)([EW])_(0(?=N)|[1-8]0)([NS])v1_4_2021.tif": self.jrc,
            r"data.hydrosheds.org/file/HydroRIVERS/(HydroRIVERS_v10_(\w\w))_shp.zip": self.hydrorivers,
            rf"jeodpp.jrc.ec.europa.eu/ftp/jrc-opendata/GHSL/GHS_POP_GLOBE_R2023A/{pop}/V1-0/tiles/"
            rf"{pop}_V1_0_R(\d+)_C(\d+).zip": self.ghs,
            r"os.unil.cloud.switch.ch/chelsa02/chelsa/global/bioclim/bio12/1981-2010/"
            r"CHELSA_bio12_1981-2010_V.2.1.tif": self.chelsa,
            rf"{soil}.vrt": self.soil_index,
            rf"{soil}/tileSG-(\d+)-(\d+)/tileSG-\3-\4_1-1.tif": self.soil_tile,
            r"data.eodc.eu/collections/GFM_LAYERS/(\w+)/([\d-]+).tif": self.scene,
            r"www.geoboundaries.org/api/current/gbOpen/(\w+)/(\w+)/index": self.levels,
            r"github.com/wmgeolab/geoBoundaries/(\w+)-(\w+).geojson": self.boundaries,
        }

    def near(self, crs):
        """The bounds in a CRS of the ground that is filled, on each side of 180°."""
        west, south, east, north = np.add(self.focus, [-0.15, -0.1, 0.15, 0.1])
        spans = [(max(west + turn, -180), min(east + turn, 180)) for turn in (-360, 0, 360)]
        to_own = Transformer.from_crs(4326, crs, always_xy=True)
        return [to_own.transform_bounds(left, south, right, north) for left, right in spans if left < right]

    def raster(self, path, values, dtype, crs, transform, shape, block, nodata=None):
        own = {"dtype": dtype, "crs": crs, "transform": transform, "nodata": nodata, "values": values, "scale": 1}
        for pattern, change in self.changes.items():
            own |= change if re.search(pattern, str(path)) else {}
        values, scale = own.pop("values"), own.pop("scale")
        layout = {"tiled": True, "blockxsize": block, "blockysize": block} if block else {"blockysize": 1}
        layout |= {"compress": "deflate", "zlevel": 1, "predictor": 3 if dtype == own["dtype"] == "float32" else 1}
        to_degrees = Transformer.from_crs(crs, 4326, always_xy=True).transform
        with rasterio.open(path, "w", "GTiff", *shape[::-1], 1, sparse_ok=True, **layout, **own) as file:
            file.scales = [scale]
            for bounds in self.near(crs):
                with suppress(rasterio.errors.WindowError):
                    left, top, width, height = map(math.floor, from_bounds(*bounds, transform).flatten())
                    window = Window(left, top, width + 3, height + 3).intersection(Window(0, 0, *shape[::-1]))
                    rows, columns = np.mgrid[window.toslices()] + 0.5
                    places = transform @ (columns, rows)
                    places = places if CRS(crs).is_geographic else to_degrees(*places)
                    with np.errstate(invalid="ignore"):
                        file.write(values(*places).astype(own["dtype"]), 1, window=window)

    def copernicus(self, path, metres, name, ns, latitude, ew, longitude):
        west, south, rows = signed(ew, longitude), signed(ns, latitude), {"30": 3600, "90": 1200}[metres]
        band = np.searchsorted([50, 60, 70, 80, 85], abs(south + 0.5))
        columns = round(rows / [1, 1.5, 2, 3, 5, 10][band])
        transform = Affine(1 / columns, 0, west - 0.5 / columns, 0, -1 / rows, south + 1 + 0.5 / rows)
        self.raster(path, self.heights, "float32", "EPSG:4326", transform, (rows, columns), 1024)

    def squares(self, side):
        for x in range(math.floor(self.x / side) - 2, math.floor(self.x / side) + 3):
            for y in range(math.floor(self.y / side) - 2, math.floor(self.y / side) + 3):
                west = (x * side + 180) % 360 - 180
                yield f"{'NS'[y < 0]}{abs(y * side):02}", f"{'EW'[west < 0]}{abs(west):03}"

    def tile_list(self, path, metres):
        names = (f"Copernicus_DSM_COG_{int(metres) // 3}_{y}_00_{x}_00_DEM" for y, x in self.squares(1))
        path.write_text("".join(f"{name}\r\n" for name in names if not re.search(self.absent, name)))

    def usgs(self, path, series, name, ns, latitude, ew, longitude):
        side = 10800 if series == "13" else 3600
        transform = Affine(1 / side, 0, signed(ew, longitude) - 6 / side, 0, -1 / side, signed(ns, latitude) + 6 / side)
        self.raster(path, self.heights, "float32", "EPSG:4269", transform, (side + 12,) * 2, 512, -999999)

    def worldcover(self, path, ns, latitude, ew, longitude):
        transform = Affine(1 / 12000, 0, signed(ew, longitude), 0, -1 / 12000, signed(ns, latitude) + 3)
        self.raster(path, self.cover, "uint8", "EPSG:4326", transform, (36000, 36000), 1024, 0)

    def cover_list(self, path):
        names = [y + x for y, x in self.squares(3) if not re.search(self.absent, y + x)]
        path.write_text(json.dumps({"features": [{"properties": {"ll_tile": name}} for name in names]}))

    def jrc(self, path, longitude, ew, latitude, ns):
        transform = Affine(0.00025, 0, signed(ew, longitude), 0, -0.00025, signed(ns, latitude))
        self.raster(path, self.water, "uint8", "EPSG:4326", transform, (40000, 40000), None)

    def hydrorivers(self, path, name, region):
        lines, areas = zip(*self.rivers(), (shapely.LineString([(0, -80), (1, -80)]), 10.0), strict=True)
        table = {"HYRIV_ID": np.arange(len(lines)) + 1, "NEXT_DOWN": np.arange(len(lines)), "UPLAND_SKM": areas}
        reaches = geopandas.GeoDataFrame(table, geometry=list(lines), crs=4326)
        (folder := path.parent / region / f"{name}_shp").mkdir(parents=True)
        self.changes.get("reaches", lambda own: own)(reaches).to_file(folder / f"{name}.shp")
        shutil.make_archive(path.with_suffix(""), "zip", folder.parent)

    def ghs(self, path, row, column):
        transform = Affine(100, 0, -18_041_000 + (int(column) - 1) * 1e6, 0, -100, 9e6 - (int(row) - 1) * 1e6)
        shape = 10000, 10000 if int(column) < 36 else 10820
        self.raster(path.with_suffix(".tif"), self.people, "float64", MOLLWEIDE, transform, shape, 256, -200)
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(path.with_suffix(".tif"), path.with_suffix(".tif").name)
            archive.writestr("GHSL_Data_Package_2023.pdf", "%PDF")

    def chelsa(self, path):
        transform = Affine(1 / 120, 0, -180.00013889, 0, -1 / 120, 83.99986111)
        self.raster(path, self.rain, "uint16", "EPSG:4326", transform, (20880, 43200), 512, 65535)

    def soil_index(self, path, grain, depth):
        members = ""
        for west, south, east, north in self.near(IGH):
            (left, top), (right, bottom) = (np.array(~SOIL_ORIGIN @ xy) // 450 for xy in ((west, north), (east, south)))
            for row, column in np.mgrid[top - 1 : bottom + 2, left - 1 : right + 2].reshape(2, -1).T.astype(int):
                name = f"tileSG-{row:03}-{column:03}"
                members += (
                    f'<ComplexSource><SourceFilename relativeToVRT="1">./{grain}_{depth}_mean/{name}/{name}_1-1.tif'
                    f'</SourceFilename><DstRect xOff="{column * 450}" yOff="{row * 450}" xSize="450" ySize="450"/>'
                    "</ComplexSource>"
                ) * bool(column >= 0)
        path.write_text(
            f'<VRTDataset rasterXSize="159246" rasterYSize="58034"><SRS>{IGH}</SRS>'
            f"<GeoTransform>{', '.join(map(str, SOIL_ORIGIN.to_gdal()))}</GeoTransform>"
            f'<VRTRasterBand dataType="Int16" band="1">{members}</VRTRasterBand></VRTDataset>'
        )

    def soil_tile(self, path, grain, depth, row, column):
        transform = SOIL_ORIGIN @ Affine.translation(int(column) * 450, int(row) * 450)
        self.raster(path, partial(self.soil, grain, depth), "int16", IGH, transform, (450, 450), None, -32768)

    def scene(self, path, asset, day):
        transform = Affine(20, 0, self.near(self.equi7)[0][0] // 20 * 20 - 1e5, 0, -20, 0)
        transform = Affine.translation(0, self.near(self.equi7)[0][3] // 20 * 20 + 1e5) @ transform
        self.raster(path, self.scenes[day][asset], "uint8", self.equi7, transform, (15000, 15000), 512, 255)

    def search(self, query):
        """A page of one STAC item."""
        first, last = (moment[:10] for moment in query["datetime"].split("/"))
        days = [day for day in self.scenes if first <= day <= last and query["collections"] == ["GFM"]]
        page, home = query.get("token", 0), "https://data.eodc.eu/collections/GFM_LAYERS"
        items = [
            {
                "id": f"ENSEMBLE_FLOOD_{day}",
                "properties": {"proj:wkt2": self.equi7.to_wkt()},
                "assets": {asset: {"href": f"{home}/{asset}/{day}.tif"} for asset in self.scenes[day]},
            }
            for day in days[page : page + 1]
        ]
        link = {"rel": "next", "href": "https://stac.eodc.eu/api/v1/search", "method": "POST"}
        return {"features": items, "links": [link | {"body": query | {"token": page + 1}}] * (page + 1 < len(days))}

    def levels(self, path, country, level):
        rows = [
            {
                "boundaryName": "Brazil",
                "boundaryISO": "BRA",
                "boundaryType": own,
                "boundarySource": "A simulated survey",
                "boundaryLicense": "CC BY 3.0",
                "gjDownloadURL": f"https://github.com/wmgeolab/geoBoundaries/BRA-{own}.geojson",
            }
            for own in self.places
            if level in ("ALL", own)
        ]
        if country in ("BRA", "ALL"):
            path.write_text(json.dumps(rows))

    def boundaries(self, path, country, level):
        names, boxes = zip(*self.places[level], strict=True)
        table = {"shapeName": names, "shapeID": [f"{level}B{number}" for number in range(len(names))]}
        geopandas.GeoDataFrame(table, geometry=[shapely.box(*box) for box in boxes], crs=4326).to_file(path)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.do_GET(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def do_GET(self, query=None):
        mirror, address = self.server, re.sub("/$", "/index", urlsplit(self.path).path[1:])
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")) if mirror.ranges else None
        with mirror.lock:
            mirror.requests.append(address)
            fault = mirror.fault(address, int(asked[1]) if asked else 0)
            path = None if query else mirror.earth.file(address)
        if fault == "stall":
            time.sleep(1)
        elif isinstance(fault, int) or not (path or query):
            self.send_error(fault or 404)
        else:
            content = json.dumps(mirror.earth.search(query)).encode() if query else path.read_bytes()
            content = fault if isinstance(fault, bytes) else content
            body = content[int(asked[1]) : int(asked[2]) + 1] if asked else content
            self.send_response(206 if asked else 200)
            if asked:
                self.send_header("Content-Range", f"bytes {asked[1]}-{int(asked[1]) + len(body) - 1}/{len(content)}")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.md5(content[:999] + content[-999:]).hexdigest() + "2" * (fault == "new"))
            self.end_headers()
            mirror.sent.append((address, len(body)))
            with suppress(OSError):
                self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def log_message(self, *args):
        pass


class Mirror(http.server.ThreadingHTTPServer):
    """`fault(address, first byte)` may give a status, other bytes, "stall", "cut" or "new", for a changed file."""

    request_queue_size = 128

    def __init__(self, earth):
        super().__init__(("127.0.0.1", 0), Handler)
        self.earth, self.lock, self.requests, self.sent = earth, threading.Lock(), [], []
        self.ranges, self.fault = True, lambda address, first: None
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def bytes_of(self, pattern=""):
        return sum(size for address, size in self.sent if re.search(pattern, address))


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts the mirror of an Earth that is filled around some bounds. The test works in a folder of its own."""
    mirrors = []

    def start(focus):
        mirrors.append(Mirror(Earth(tmp_path / f"served-{len(mirrors)}", focus)))
        monkeypatch.setenv("FLOODBOOK_MIRROR", mirrors[-1].url)
        return mirrors[-1]

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("FLOODBOOK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(web, "PAUSES", [0] * len(web.PAUSES))
    monkeypatch.chdir(tmp_path)
    yield start
    for mirror in mirrors:
        mirror.shutdown()
        mirror.server_close()
