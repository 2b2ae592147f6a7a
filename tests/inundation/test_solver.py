from dataclasses import replace
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, optimize

from floodbook._kernels.inundation import inverse_cube_root
from floodbook.inundation import solver
from floodbook.inundation.problem import Channels, Inflow, Problem, Rain, Soil
from floodbook.inundation.solver import solve
from floodbook.messages import FloodbookError


def storm(millimetres, hours):
    return Rain(np.array([0.0, hours]), np.array([float(millimetres)]))


def steady(cells, discharge):
    return Inflow(np.asarray(cells), np.zeros(1), np.array([float(discharge)]))


def rough_ground(seed, relief, shape=(24, 30)):
    random = np.random.default_rng(seed)
    ground = 900 + relief * ndimage.gaussian_filter(random.normal(size=shape), 1)
    return np.where(random.random(shape) < 0.05, np.nan, ground)


def plane(slope, size, shape):
    """Ground that falls eastward, and walls on all but its east edge. Its first and last rows are dry banks."""
    ground = np.tile(-slope * size * np.arange(shape[1]), (shape[0], 1))
    walls = np.ones(shape, bool)
    walls[1:-1, -1] = False
    ground[[0, -1]] += 20
    return ground, walls


def straight_channel(width, row, breadth, depth):
    cells = row * width + np.arange(width)
    return Channels(cells, np.append(cells[1:], -1), np.full(width, breadth), np.full(width, depth), 0.03)


def test_the_quick_cube_root_matches_numpy():
    values = np.geomspace(1e-6, 1e3, 500, dtype=np.float32)
    assert [inverse_cube_root(value) for value in values] == pytest.approx(1 / np.cbrt(values), rel=3e-5)


@given(st.integers(0, 999), st.sampled_from([0, 1, 30, 1000]), st.sampled_from([2, 30, 500]))
def test_closed_edges_hold_exactly_the_rain_on_any_ground(seed, relief, size):
    ground = rough_ground(seed, relief)
    flood = solve(Problem(ground, size, 0.3, 0.03, storm(100, 0.2)))
    assert np.nanmean(flood.final_depth, dtype=float) == pytest.approx(0.1, rel=1e-6)
    assert np.array_equal(np.isnan(flood.final_depth), np.isnan(ground))
    assert np.nanmin(flood.final_depth) >= 0
    assert np.nanmin(flood.peak_depth - flood.final_depth) >= 0


@pytest.mark.parametrize("level", [None, 0.5])
def test_water_is_conserved_with_every_part_on(level):
    ground = plane(0.004, 20, (12, 40))[0] + np.random.default_rng(0).normal(0, 0.3, (12, 40))
    ground[3, 10:14] = np.nan
    river = Inflow(np.array([240]), np.array([0, 0.7, 2]), np.array([0, 40.0, 0]))
    soil, channels = Soil(10.0, 0.32, 0.2, 0.1, 5000), straight_channel(40, 6, 4.0, 1.0)
    problem = Problem(ground, 20, 3, 0.05, storm(80, 1), (river,), soil, channels, walls=False, edge_level=level)
    end = solve(problem).balance.iloc[-1]
    came = 0.08 * 400 * np.isfinite(ground).sum() + 40 * 3600
    assert end[["outflow", "surface", "channels", "soil"]].sum() == pytest.approx(came, rel=1e-6)
    assert (end[["outflow", "surface", "channels", "soil"]].abs() > 1).all()


@pytest.mark.parametrize("edges", [{}, {"walls": False, "edge_level": 900.5}])
def test_a_lake_at_rest_stays_at_rest(edges):
    ground = rough_ground(1, 10).astype(np.float32)
    ground[12] = 899
    lake = (900.5 - ground).clip(0)
    flood = solve(
        Problem(ground, 10, 1, 0.02, channels=straight_channel(30, 12, 5.0, 2.0), initial_depth=lake, **edges)
    )
    assert 0.2 < (lake > 0).mean() < 0.8
    np.testing.assert_allclose(flood.peak_depth, lake, atol=1e-4)
    np.testing.assert_allclose(flood.final_depth, lake, atol=1e-4)


@pytest.mark.parametrize(("slope", "roughness"), [(0.01, 0.03), (0.3, 0.1)])
def test_runoff_from_a_plane_follows_the_kinematic_wave(slope, roughness):
    ground, walls = plane(slope, 5, (3, 100))
    rate, length = 0.05 / 3600, 500
    rain = replace(storm(100, 2), pattern=np.array([[0], [1], [0]]))
    flood = solve(Problem(ground, 5, 2, roughness, rain, walls=walls))
    seconds = flood.hydrographs["hours"] * 3600
    expected = 5 * np.minimum(np.sqrt(slope) / roughness * (rate * seconds) ** (5 / 3), rate * length)
    assert np.abs(flood.hydrographs["outlet_m3_s"] - expected).mean() < 0.01 * expected.max()
    depths = (rate * 5 * np.arange(1, 101) * roughness / np.sqrt(slope)) ** 0.6
    np.testing.assert_allclose(flood.final_depth[1, 2:], depths[2:], rtol=0.015)


@pytest.mark.parametrize(("roughness", "velocity"), [(0.01, 0.4), (0.03, 1.0)])
def test_a_wave_over_a_flat_bed_has_the_analytic_shape(roughness, velocity):
    """Hunter et al. (2005): h = (7/3 n² u² (u t - x))^(3/7)."""

    def depth(x, seconds):
        return (7 / 3 * roughness**2 * velocity**2 * np.maximum(velocity * seconds - x, 0)) ** (3 / 7)

    hours, x = np.linspace(0, 1, 145), 10 * (np.arange(450) + 0.5)
    inflow = Inflow(np.array([0]), hours, 10 * velocity * depth(0, hours * 3600))
    flood = solve(Problem(np.zeros((1, 450)), 10, 1, roughness, inflows=(inflow,), flooded_m=0.01))
    assert np.abs(flood.final_depth[0] - depth(x, 3600)).mean() < 0.01 * depth(0, 3600)
    reached = x < 0.9 * velocity * 3600
    np.testing.assert_allclose(flood.arrival_hours[0, reached], x[reached] / velocity / 3600, atol=0.04)
    assert np.isnan(flood.arrival_hours[0, -1])


def test_a_wide_channel_settles_at_normal_depth():
    ground, walls = plane(0.001, 20, (5, 80))
    gauges = {"middle": np.s_[0:5, 38:43], "end": np.s_[0:5, 77:80]}
    flood = solve(Problem(ground, 20, 4, 0.035, None, (steady([80, 160, 240], 90),), walls=walls, gauges=gauges))
    normal = (90 / 60 * 0.035 / np.sqrt(0.001)) ** 0.6
    np.testing.assert_allclose(flood.final_depth[1:-1], normal, rtol=1e-3)
    end = flood.hydrographs.iloc[-1]
    assert list(end[["outlet_m3_s", "middle_m3_s", "end_m3_s"]]) == pytest.approx([90] * 3, rel=1e-3)
    assert end["middle_depth_m"] == pytest.approx(normal, rel=1e-3)


@pytest.mark.parametrize("diagonal", [False, True])
def test_a_channel_narrower_than_a_cell_settles_at_normal_depth(diagonal):
    cells, reach = np.arange(40) * (41 if diagonal else 1), 50 * np.sqrt(2 if diagonal else 1)
    ground = np.full((40, 40), 50.0)
    ground.flat[cells] = -0.002 * reach * np.arange(40)
    channels = Channels(cells, np.append(cells[1:], -1), np.full(40, 6.0), np.full(40, 3.0), 0.03)
    problem = Problem(ground, 50, 3, 0.1, None, (steady([0], 8),), None, channels, ground > ground.min())
    flood = solve(replace(problem, gauges={"weir": np.s_[0:20, 0:20]}))
    normal = optimize.brentq(lambda h: 6 * h * (6 * h / (6 + 2 * h)) ** (2 / 3) * np.sqrt(0.002) / 0.03 - 8, 0.1, 3)
    assert flood.balance["channels"].iloc[-1] / (6 * (39 * reach + 50)) == pytest.approx(normal, rel=2e-3)
    assert flood.peak_depth.max() == 0
    assert list(flood.hydrographs.iloc[-1][["outlet_m3_s", "weir_m3_s"]]) == pytest.approx([8, 8], rel=1e-3)


def test_a_full_channel_shares_the_flow_with_its_floodplain():
    ground, walls = plane(0.001, 40, (3, 60))
    flood = solve(Problem(ground, 40, 5, 0.06, None, (steady([60], 50),), None, straight_channel(60, 1, 10, 1), walls))

    def discharge(h):
        return np.sqrt(0.001) * (10 * (1 + h) * (10 * (1 + h) / 12) ** (2 / 3) / 0.03 + 30 * h ** (5 / 3) / 0.06)

    assert flood.final_depth[1, 5] == pytest.approx(optimize.brentq(lambda h: discharge(h) - 50, 0, 5), rel=0.01)


def test_infiltration_under_a_pond_follows_green_ampt():
    flood = solve(Problem(np.zeros((3, 3)), 10, 4, 0.05, soil=Soil(6.5, 0.167, 0.34, 5), initial_depth=0.5))
    soaked, pull = flood.balance["soil"] / 900, 0.167 * 0.34
    np.testing.assert_allclose(soaked - pull * np.log1p(soaked / pull), 0.0065 * flood.balance["hours"], rtol=2e-3)


def test_rain_ponds_when_green_ampt_says():
    flood = solve(Problem(np.zeros((3, 3)), 10, 0.5, 0.05, storm(25, 0.5), soil=Soil(6.5, 0.167, 0.34, 5)))
    ponding_hours = 0.0065 * 0.167 * 0.34 / (0.05 * (0.05 - 0.0065))
    assert flood.balance.query("surface > 1e-6")["hours"].min() == pytest.approx(ponding_hours, abs=0.005)


def test_a_full_soil_takes_no_more():
    flood = solve(Problem(np.zeros((3, 3)), 10, 2, 0.05, storm(100, 1), soil=Soil(500.0, 0.3, 0.2, 0.15)))
    np.testing.assert_allclose(flood.final_depth, 0.1 - 0.2 * 0.15, rtol=1e-5)


def test_soil_water_seeps_downhill_at_darcys_rate():
    ground = -0.2 * 10 * np.arange(50)[None]
    soil = Soil(1e5, 0.3, 0.2, 0.5, lateral_mm_h=1000)
    flood = solve(Problem(ground, 10, 2, 0.05, storm(100, 0.01), soil=soil))
    assert flood.final_depth.sum() * 10 == pytest.approx(1.0 * 0.5 * 0.2 * 2, rel=0.02)  # K × thickness × gradient × t


def test_a_fixed_level_floods_only_the_low_ground_that_it_reaches():
    ground = np.pad(np.pad(np.zeros((3, 3)), 1, constant_values=3), 4)
    flood = solve(Problem(ground, 20, 2, 0.05, walls=False, edge_level=1.0))
    assert flood.final_depth[2, 2] == pytest.approx(1, abs=0.01)
    assert flood.peak_depth[6, 6] == 0
    assert flood.balance["outflow"].iloc[-1] < 0


def test_open_edges_drain_but_holes_do_not():
    bowl = np.hypot(*np.mgrid[-5:6, -5:6])
    bowl[5, 5] = np.nan
    bowl_flood, hill_flood = (solve(Problem(z, 10, 2, 0.03, storm(50, 0.5), walls=False)) for z in (bowl, -bowl))
    assert np.nanmean(bowl_flood.final_depth) > 0.045
    assert np.nanmean(hill_flood.final_depth) < 0.001


def test_sloshing_in_a_deep_smooth_basin_dies_away():
    rough = 10 + np.random.default_rng(0).normal(0, 0.3, (20, 20))
    channels = straight_channel(20, 10, 9.0, 3.0)
    flood = solve(Problem(np.zeros((20, 20)), 10, 0.5, 0.005, channels=channels, initial_depth=rough))
    assert np.ptp(flood.final_depth) < 0.02 * np.ptp(rough)
    assert flood.peak_depth.max() < 12


def test_threads_do_not_change_the_result():
    problem = Problem(rough_ground(2, 20, (130, 130)), 30, 0.2, 0.05, storm(60, 0.1), walls=False)
    many, before = solve(problem), numba.get_num_threads()
    numba.set_num_threads(1)
    one = solve(problem)
    numba.set_num_threads(before)
    np.testing.assert_array_equal(one.peak_depth, many.peak_depth)


def test_an_absurd_result_is_refused():
    with pytest.raises(FloodbookError, match="no longer believable"):
        solve(Problem(np.zeros((4, 4)), 10, 1, 0.03, inflows=(steady([5], 5e4),)))


@pytest.mark.parametrize(("together", "faster"), [(0.5, 2), (10, 1)])
def test_the_faster_number_of_threads_takes_most_of_the_time(monkeypatch, together, faster):
    machine = SimpleNamespace(threads=2, spent={1: 0, 2: 0})
    monkeypatch.setattr(solver, "threads", lambda: 2)
    monkeypatch.setattr(solver, "time", SimpleNamespace(perf_counter=lambda: sum(machine.spent.values())))
    monkeypatch.setattr(numba, "get_num_threads", lambda: machine.threads)
    monkeypatch.setattr(numba, "set_num_threads", lambda count: setattr(machine, "threads", count))

    def kernel():
        machine.spent[machine.threads] += together if machine.threads == 2 else 1
        return (1,)

    chooser = solver.Pace(10**6)
    for _ in range(300):
        chooser.run(kernel)
    assert 0.9 < machine.spent[faster] / sum(machine.spent.values()) < 1
    assert machine.threads == 2
