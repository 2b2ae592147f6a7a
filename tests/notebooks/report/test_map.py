"""A run's map in Chromium, in the report and in JupyterLab, at the widths of a desktop and of a phone."""

import json
import os
import subprocess
import sys
import time

import nbformat
import pytest
from playwright.sync_api import expect

WIDTHS = pytest.mark.parametrize("phone", [False, True], ids=["desktop", "phone"])
CLASS, FREEBOARD = "Flood susceptibility", "Height above the recorded flood (freeboard)"
ERROR = "Freeboard's margin of error, taken off for the class"


def work_the_map(tab, town, phone):
    for site in town.table("sites")[:3].itertuples():
        for told in tab.find(site.name), tab.find(f"{site.latitude}, {site.longitude}"):
            assert told[CLASS].startswith(f"{site.class_name}:") and told["Trust"] == site.trust
            assert float(told[FREEBOARD][:-2].replace("−", "-")) == pytest.approx(site.freeboard, abs=0.006)
            assert float(told[ERROR][:-2]) == pytest.approx(site.freeboard_error, abs=0.006)
            assert (told["Depth of the recorded flood"] == "dry") == (site.recorded_depth < 0.005)
    tab.type("eglise")
    expect(tab.map.locator(".fb-label", has_text="Rue de l'Église")).to_have_count(1)

    tab.map.get_by_role("button", name="Whole area").click()
    tab.view.scroll_into_view_if_needed()
    whole, box = tab.metres_a_pixel(), tab.view.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    touch = tab.page.context.new_cdp_session(tab.page)

    def fingers(*moves):
        for kind, places in zip(["touchStart", *["touchMove"] * (len(moves) - 1)], moves, strict=True):
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": at, "y": y} for at in places]})
        tab.page.wait_for_timeout(100)
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    if phone:
        fingers(*([x - gap, x + gap] for gap in range(20, 81, 10)))
    else:
        tab.page.mouse.move(x, y)
        tab.page.mouse.wheel(0, -400)
    assert tab.metres_a_pixel() < whole / 1.5
    click = tab.page.touchscreen.tap if phone else tab.page.mouse.click
    before = tab.ask(lambda: click(x, y))
    tab.map.get_by_role("button", name="Close popup").click()
    tab.page.wait_for_timeout(400)
    if phone:
        fingers(*([x - gap] for gap in range(0, 81, 10)))
    else:
        tab.page.mouse.move(x, y)
        tab.page.mouse.down()
        tab.page.mouse.move(x - 80, y, steps=8)
        tab.page.wait_for_timeout(100)
        tab.page.mouse.up()
    tab.page.wait_for_timeout(400)
    west = [float(told["where"].split()[2][:-1]) for told in (before, tab.ask(lambda: click(x, y)))]
    assert west[1] < west[0] - 1e-3

    tab.map.get_by_label("Layer", exact=True).select_option(label="Depth of a flood 1 m higher")
    expect(tab.map.locator(".fb-legend")).to_contain_text("Depth of a flood 1 m higher (m)")
    tab.map.get_by_label("Opacity").fill("0.4")
    expect(tab.map.locator(".leaflet-layer[style*='opacity: 0.4']")).to_have_count(1)
    assert not [address for address in tab.requests if "tile" in address]
    tab.map.get_by_label("Online base map").check()
    expect(tab.map.locator(".fb-message")).to_contain_text("needs the internet")
    assert [address for address in tab.requests if "tile" in address]


@WIDTHS
def test_the_map_in_the_report(town, open_tab, phone):
    tab = open_tab(town.folder / "report.html", phone).wait()
    assert not tab.requests and tab.page.title().startswith(town.study.name)
    work_the_map(tab, town, phone)


def test_the_summary_fills_one_screen_and_the_page_fits_a_phone(town, open_tab):
    box = open_tab(town.folder / "report.html").wait().page.locator("#summary").bounding_box()
    assert box["y"] + box["height"] <= 768
    page = open_tab(town.folder / "report.html", phone=True).wait().page
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("#referee img").first.bounding_box()["width"] > 700  # so that its text is 9 pixels or more


def test_the_keyboard_alone_asks_about_a_place(town, open_tab):
    tab = open_tab(town.folder / "report.html").wait()
    for _ in range(6):
        tab.page.keyboard.press("Tab")
    expect(tab.view).to_be_focused()
    whole, middle = tab.metres_a_pixel(), tab.ask(lambda: tab.page.keyboard.press("Enter"))
    for key in "Escape", "+", "ArrowDown":
        tab.page.keyboard.press(key)
        assert tab.metres_a_pixel() < whole or key == "Escape"
    assert tab.ask(lambda: tab.page.keyboard.press("Enter"))["where"] < middle["where"]
    expect(tab.map.locator(".fb-spoken")).to_contain_text(CLASS)


def test_it_shows_where_you_are(town, open_tab):
    site = town.table("sites").iloc[0]
    place = {"latitude": site.latitude, "longitude": site.longitude, "accuracy": 12}
    tab = open_tab(town.folder / "report.html", True, geolocation=place, permissions=["geolocation"]).wait()
    told = tab.ask(tab.map.get_by_role("button", name="Where am I?").click)
    assert told["name"] == "You, to within 12 m" and told[CLASS].startswith(site.class_name)


def test_without_scripts_a_still_map_shows(town, open_tab):
    assert open_tab(town.folder / "report.html", java_script_enabled=False).page.locator(".still img").is_visible()


@pytest.fixture(scope="module")
def lab(town, tmp_path_factory):
    """The address of JupyterLab, with a notebook for each width."""
    home = tmp_path_factory.mktemp("lab")
    cell = f"from floodbook import runs, workflow\nworkflow.map_explorer(runs.Run({str(town.folder)!r}))"
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    for phone in False, True:
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)], metadata=kernel)
        nbformat.write(notebook, home / f"{phone}.ipynb")
    own = {f"JUPYTER_{name}_DIR": str(home / name) for name in ("RUNTIME", "CONFIG", "DATA")}
    offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    offline.append("--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    with subprocess.Popen([*command, *offline], cwd=home, env=os.environ | own) as server:
        try:
            while not (found := [file for file in (home / "RUNTIME").glob("jpserver-*.json") if file.read_text()]):
                assert server.poll() is None
                time.sleep(0.2)
            time.sleep(1)  # it writes that file a moment before it listens
            yield "http://127.0.0.1:{port}/doc/tree/{{}}.ipynb?token={token}".format(**json.loads(found[0].read_text()))
        finally:
            server.terminate()


@WIDTHS
def test_the_map_in_jupyterlab(town, lab, open_tab, phone):
    tab = open_tab(lab.format(phone), phone)
    asking = tab.page.locator(".jp-Dialog")  # on a busy machine, JupyterLab may open one before any cell has run
    tab.page.add_locator_handler(asking, lambda: asking.locator(".jp-mod-accept").click())
    tab.page.locator(".jp-Notebook-ExecutionIndicator[data-status='idle']").wait_for(state="attached", timeout=120_000)
    for _ in range(20):  # a page that is still loading may lose the keys
        if tab.page.locator(".jp-InputPrompt").first.inner_text() == "[ ]:":
            tab.page.locator(".jp-Cell .cm-content").first.click()
            tab.page.keyboard.press("Control+Enter")
            tab.page.wait_for_timeout(1000)
    tab.map.get_by_label("Layer", exact=True).select_option(label="Slope", timeout=120_000)  # before it has loaded
    expect(tab.wait().map.locator(".fb-legend")).to_contain_text("Slope (°)", timeout=60_000)
    work_the_map(tab, town, phone)
