import json
import subprocess
import sys
import time

import pytest
import requests
from jupyter_client.manager import start_new_kernel
from requests.adapters import HTTPAdapter, Retry

import floodbook
from floodbook.places import NOTEBOOKS
from floodbook.workflow.cli.lab import RELEASE, own_notebooks, write_kernel

PARAMETERS = 'study = "demo"\nruns = "mine"\nrecipe = ""\noverrides = ""'


def test_edits_are_never_overwritten(tmp_path):
    first, second, *_ = sorted(own_notebooks(tmp_path).glob("*.ipynb"))
    first.write_text("edited")
    second.unlink()
    assert own_notebooks(tmp_path) == tmp_path
    assert first.read_text() == "edited" and second.read_bytes() == (NOTEBOOKS / second.name).read_bytes()


@pytest.mark.parametrize("marked", [True, False])
def test_a_new_releases_notebooks_go_beside_older_ones(tmp_path, capsys, marked):
    old, name = tmp_path / "notebooks", "01_factor_preparation.ipynb"
    old.mkdir()
    (old / name).write_text("older")
    if marked:
        (old / RELEASE).write_text("another release")
    new = own_notebooks(old)
    assert new == tmp_path / f"notebooks-{floodbook.__version__}" and f"Opening {new}" in capsys.readouterr().out
    assert (new / name).read_bytes() == (NOTEBOOKS / name).read_bytes()
    (new / name).write_text("edited")
    assert own_notebooks(old) == new and (new / name).read_text() == "edited"
    assert [path.read_text() for path in old.glob("*.ipynb")] == ["older"]


def test_the_labs_study_replaces_stock_parameters_only(tmp_path, monkeypatch):
    write_kernel(tmp_path, {"study": "/$HOME/{york}", "runs": "/runs", "recipe": None, "overrides": ["seed=1"]})
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    manager, client = start_new_kernel(kernel_name="python3")
    try:
        client.execute_interactive(PARAMETERS, output_hook=lambda _: None)
        asked = {"all": "study, runs, recipe, overrides"}
        answer = client.execute_interactive("", user_expressions=asked)["content"]["user_expressions"]
        client.execute_interactive(PARAMETERS + ' "routing=mfd"', output_hook=lambda _: None)
        both = client.execute_interactive("", user_expressions={"all": "overrides"})["content"]["user_expressions"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert answer["all"]["data"]["text/plain"] == repr(("/$HOME/{york}", "mine", "", ["seed=1"]))
    assert both["all"]["data"]["text/plain"] == repr({"seed": 1, "routing": "mfd"})


@pytest.mark.parametrize(("options", "host"), [([], "127.0.0.1"), (["--ip", "127.0.0.2"], "127.0.0.2")])
def test_the_server_is_on_loopback_behind_its_token(tmp_path, monkeypatch, options, host):
    if options and sys.platform == "darwin":
        pytest.skip("macOS has one loopback address")
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path / "runtime"))
    monkeypatch.setenv("NO_PROXY", host)
    command = [sys.executable, "-m", "floodbook", "lab", "york", *options, "--no-browser", "--allow-root", "--port=0"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as lab:
        try:
            if not any("is running at" in line for line in lab.stderr):
                pytest.fail("JupyterLab did not start")
            while not (found := [file for file in (tmp_path / "runtime").glob("jpserver-*.json") if file.read_text()]):
                time.sleep(0.05)
            server = json.loads(found[0].read_text())
            assert server["hostname"] == host
            address = f"http://{host}:{server['port']}/api/kernelspecs"
            with requests.Session() as session:  # the server writes that file a moment before it listens
                session.mount("http://", HTTPAdapter(max_retries=Retry(connect=8, backoff_factor=0.1)))
                assert session.get(address, timeout=60).status_code == 403
            kernels = requests.get(address, {"token": server["token"]}, timeout=60).json()["kernelspecs"]
        finally:
            lab.terminate()
    assert kernels["python3"]["spec"]["argv"][0] == sys.executable
    assert (tmp_path / "notebooks/01_factor_preparation.ipynb").exists() and (tmp_path / "york/study.yml").exists()
