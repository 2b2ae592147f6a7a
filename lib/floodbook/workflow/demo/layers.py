"""The demo's real terrain, and its simulated layers in the formats and CRSs that users bring."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from matplotlib.cbook import get_sample_data
from rasterio import features
from scipy import ndimage, sparse

CRS = "EPSG:4326"
CELL_METRES = (92.5, 74.6)  # three arc seconds, southward and eastward

ROWS = COLUMNS = 4
DAYS = pd.date_range("2019-01-01", "2021-12-31")

UTM = "EPSG:32616"
TOWNS = np.array([[160, 240], [112, 322], [28, 112], [300, 250], [250, 60], [310, 372], [40, 310]])  # row, column
ROADS = [(0, 1), (0, 2), (0, 3), (0, 4), (3, 5), (1, 6), (2, 6)]
RAILWAY = [(2, 0), (0, 5)]
SOILS = {"sandy loam": "A", "loam": "B", "silt loam": "B", "clay loam": "C", "clay": "D"}
ROCKS = ["limestone", "dolomite", "shale", "sandstone"]
GREENNESS = {21: 0.5, 22: 0.38, 23: 0.22, 41: 0.8, 42: 0.72, 52: 0.55, 81: 0.6, 82: 0.52, 90: 0.68}  # by NLCD code
COARSE = 3  # polygons and routes are drawn on every third cell


class Land:
    """The elevation model on its own grid of degrees, and the measures that simulated layers follow."""

    def __init__(self) -> None:
        with get_sample_data("jacksboro_fault_dem.npz") as sample:  # type: ignore[union-attr]
            self.elevation = sample["elevation"]  # type: ignore[index]
            west, size = float(sample["xmin"]), float(sample["dx"])  # type: ignore[index]
            north = float(sample["ymin"])  # type: ignore[index]  # the sample names its first row's edge `ymin`
        self.transform = Affine(size, 0, west, 0, -size, north)
        self.shape = self.elevation.shape
        self.random = np.random.default_rng(0)
        heights = self.elevation.astype(float)
        self.gradient = np.hypot(*np.gradient(heights, *CELL_METRES))
        self.above_valley = heights - ndimage.minimum_filter(heights, 9)

    def patches(self, cells: float) -> np.ndarray:
        """Smooth noise of unit variance, whose patches are about `cells` in radius."""
        field = ndimage.gaussian_filter(self.random.normal(size=self.shape), cells)
        return (field - field.mean()) / field.std()

    def degrees(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Longitude and latitude of cell centres, a row for each."""
        size = self.transform.a
        return np.column_stack([self.transform.c + size * (columns + 0.5), self.transform.f - size * (rows + 0.5)])

    def write(self, path: Path, values: np.ndarray) -> None:
        height, width = self.shape
        with rasterio.open(
            path, "w", "GTiff", width, height, 1, CRS, self.transform, values.dtype, compress="deflate"
        ) as dataset:
            dataset.write(values, 1)


def simulate_weather(land: Land) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The stations, with a storm's `rainfall` in mm, and their daily records (mm of water, cm of snow, °C)."""
    random = land.random
    south, east = (np.indices((ROWS, COLUMNS)).reshape(2, -1) + random.uniform(0.2, 0.8, (2, ROWS * COLUMNS))) / ROWS
    rows, columns = (south * land.shape[0]).astype(int), (east * land.shape[1]).astype(int)
    heights = land.elevation[rows, columns]
    wetness = 1 + (heights - 500) / 1500 + random.normal(0, 0.1, len(rows))
    stations = pd.DataFrame(land.degrees(rows, columns).round(5), columns=["longitude", "latitude"])
    stations.insert(0, "station", [f"S{number + 1:02}" for number in range(len(rows))])
    stations["rainfall"] = (200 * wetness).round(1)

    season = -14 * np.cos(2 * np.pi * (DAYS.day_of_year.to_numpy() - 15) / 365.25)
    temperature = season + random.normal(0, 4, len(DAYS))
    precipitation = random.exponential(9, len(DAYS)) * (random.random(len(DAYS)) < 0.35)
    daily = [
        _daily_record(
            name,
            precipitation * wet * random.gamma(8, 1 / 8, len(DAYS)),
            temperature + 10 - 0.0065 * height + random.normal(0, 0.4) + random.normal(0, 1, len(DAYS)),
        )
        for name, wet, height in zip(stations["station"], wetness, heights, strict=True)
    ]
    return stations, pd.concat(daily)


def _daily_record(station: str, precipitation: np.ndarray, temperature: np.ndarray) -> pd.DataFrame:
    snow = precipitation * (temperature < 0)  # a millimetre of water falls as a centimetre of snow
    gained = np.cumsum(snow - 1 - 3 * temperature.clip(0))
    columns = {
        "precipitation": precipitation,
        "rain": precipitation - snow,
        "snow": snow,
        "snow_depth": gained - np.minimum.accumulate(gained.clip(max=0)),
        "temperature": temperature,
        "minimum_temperature": temperature - 5,
    }
    return pd.DataFrame({"station": station, "date": DAYS, **{key: value.round(1) for key, value in columns.items()}})


def write_layers(folder: Path) -> None:
    """Write the real elevation model and every simulated layer but the flood."""
    land = Land()
    land.write(folder / "dem.tif", land.elevation)
    settled = _settlement(land)
    _write_cover(folder, land, settled)
    _write_earth(folder, land)
    _write_people(folder, land, settled)
    _routes(land, ROADS, steepness=8).to_file(folder / "roads.geojson")
    _routes(land, RAILWAY, steepness=60).to_crs(UTM).to_file(folder / "railway.shp")
    stations, daily = simulate_weather(land)
    stations.to_csv(folder / "stations.csv", index=False)
    daily.to_csv(folder / "daily.csv", index=False)


def _settlement(land: Land) -> np.ndarray:
    """About 1 in the heart of a town, falling to 0 with distance and on steep land."""
    country = np.ones(land.shape, dtype=bool)
    country[tuple(TOWNS.T)] = False
    return np.exp(-ndimage.distance_transform_edt(country) / 18 - 3 * land.gradient + 0.3 * land.patches(2))


def _write_cover(folder: Path, land: Land, settled: np.ndarray) -> None:
    wetland = (land.above_valley < 12) & (land.patches(3) - 10 * land.gradient > -0.1)
    cleared = 0.6 * land.patches(3) - 7 * land.gradient
    kind = land.patches(4)
    codes = {
        23: settled > 0.5,
        22: settled > 0.33,
        21: settled > 0.22,
        90: wetland,
        82: (cleared > -0.6) & (kind > 0.3),
        81: cleared > -0.6,
        52: kind < -1.4,
        42: kind > 0.7,
    }
    cover = np.select(list(codes.values()), list(codes), default=41).astype(np.uint8)
    greenness = np.select([cover == code for code in GREENNESS], list(GREENNESS.values()))
    ndvi = ndimage.gaussian_filter(greenness, 0.7) + 0.04 * land.patches(1.5)
    land.write(folder / "land_cover.tif", cover)
    land.write(folder / "ndvi.tif", ndvi.round(3).astype(np.float32))
    land.write(folder / "wetland.tif", (cover == 90).astype(np.uint8))


def _write_earth(folder: Path, land: Land) -> None:
    fineness = land.patches(10) - ndimage.gaussian_filter(land.above_valley, 4) / 40
    soil = _zones(land, fineness, list(SOILS), "soil")
    soil.assign(group=soil["soil"].map(SOILS)).to_crs(UTM).to_file(folder / "soil.gpkg")
    strata = land.patches(20) + ndimage.gaussian_filter(land.elevation.astype(float), 6) / 120
    _zones(land, strata, ROCKS, "rock").to_file(folder / "geology.shp")


def _zones(land: Land, field: np.ndarray, names: list[str], column: str) -> gpd.GeoDataFrame:
    """Polygons that cut a smooth field into classes of equal area, and cover the whole land."""
    coarse = field[::COARSE, ::COARSE]
    classes = np.digitize(coarse, np.quantile(coarse, np.linspace(0, 1, len(names) + 1)[1:-1])).astype(np.uint8)
    size, west, north = land.transform.a * COARSE, land.transform.c, land.transform.f
    transform = Affine(size, 0, west - size, 0, -size, north + size)
    outlines = features.shapes(np.pad(features.sieve(classes, 12), 1, mode="edge"), transform=transform)
    return gpd.GeoDataFrame(
        [{column: names[int(code)], "geometry": shapely.geometry.shape(outline)} for outline, code in outlines], crs=CRS
    )


def _write_people(folder: Path, land: Land, settled: np.ndarray) -> None:
    density = 12 * settled**2 + 0.05 * np.exp(-8 * land.gradient)
    land.write(folder / "population.tif", land.random.poisson(density).astype(np.float32))
    drawn = land.random.choice(density.size, 3000, p=density.ravel() / density.sum())
    cells = np.divmod(drawn, land.shape[1]) + land.random.uniform(-0.5, 0.5, (2, 3000))
    buildings = gpd.GeoSeries(shapely.points(land.degrees(*cells)), crs=CRS)
    buildings.to_crs(UTM).to_file(folder / "buildings.gpkg")
    corners = land.degrees(np.array([land.shape[0] + 2, -3]), np.array([-3, land.shape[1] + 2]))
    frame = shapely.box(*corners.ravel())
    seats = shapely.multipoints(land.degrees(*TOWNS.T))
    districts = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seats, extend_to=frame)), frame)
    names = [f"District {number + 1}" for number in range(len(districts))]
    gpd.GeoDataFrame({"name": names}, geometry=districts, crs=CRS).to_file(folder / "districts.geojson")


def _routes(land: Land, links: list[tuple[int, int]], steepness: float) -> gpd.GeoSeries:
    """The cheapest ways between towns, where every 100 m climbed costs as much as `steepness` steps."""
    heights = land.elevation[::COARSE, ::COARSE].astype(float)
    nodes = np.arange(heights.size).reshape(heights.shape)
    starts = np.concatenate([nodes[:, :-1].ravel(), nodes[:-1].ravel()])
    ends = np.concatenate([nodes[:, 1:].ravel(), nodes[1:].ravel()])
    costs = 1 + steepness * np.abs(heights.flat[starts] - heights.flat[ends]) / 100
    network = sparse.csr_array((costs, (starts, ends)), shape=(heights.size, heights.size))
    towns = nodes[tuple(TOWNS.T // COARSE)]
    _, previous = sparse.csgraph.dijkstra(network, directed=False, indices=towns, return_predecessors=True)
    lines = []
    for start, end in links:
        way = [towns[end]]
        while way[-1] != towns[start]:
            way.append(previous[start, way[-1]])
        rows, columns = np.divmod(way, heights.shape[1])
        lines.append(shapely.linestrings(land.degrees(rows * COARSE, columns * COARSE)))
    return gpd.GeoSeries(shapely.simplify(lines, land.transform.a * COARSE * 0.8), crs=CRS)
