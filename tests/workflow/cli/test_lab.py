import json
import subprocess
import sys
import time

import pytest
import requests
from jupyter_client.manager import start_new_kernel
from requests.adapters import HTTPAdapter, Retry

from floodbook.places import NOTEBOOKS
from floodbook.workflow.cli.lab import copy_notebooks, write_kernel

PARAMETERS = 'study = "demo"\nruns = "mine"\nrecipe = ""\noverrides = ""'


def test_edits_are_never_overwritten(tmp_path):
    first, second, *_ = copy_notebooks(tmp_path)
    first.write_text("edited")
    second.unlink()
    assert copy_notebooks(tmp_path) == [second]
    assert first.read_text() == "edited" and second.read_bytes() == (NOTEBOOKS / second.name).read_bytes()


def test_the_labs_study_replaces_stock_parameters_only(tmp_path, monkeypatch):
    write_kernel(tmp_path, {"study": "/$HOME/{york}", "runs": "/runs", "recipe": None, "overrides": ["seed=1"]})
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    manager, client = start_new_kernel(kernel_name="python3")
    try:
        client.execute_interactive(PARAMETERS, output_hook=lambda _: None)
        asked = {"all": "study, runs, recipe, overrides"}
        answer = client.execute_interactive("", user_expressions=asked)["content"]["user_expressions"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert answer["all"]["data"]["text/plain"] == repr(("/$HOME/{york}", "mine", "", ["seed=1"]))


def test_the_server_is_on_loopback_behind_its_token(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path / "runtime"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "study.yml").write_text("dem: dem.tif")
    command = [sys.executable, "-m", "floodbook", "lab", "study.yml", "--no-browser", "--allow-root", "--port=0"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as lab:
        try:
            if not any("is running at" in line for line in lab.stderr):
                pytest.fail("JupyterLab did not start")
            while not (found := [file for file in (tmp_path / "runtime").glob("jpserver-*.json") if file.read_text()]):
                time.sleep(0.05)
            server = json.loads(found[0].read_text())
            assert server["hostname"] == "127.0.0.1"
            address = f"http://127.0.0.1:{server['port']}/api/kernelspecs"
            with requests.Session() as session:  # the server writes that file a moment before it listens
                session.mount("http://", HTTPAdapter(max_retries=Retry(connect=8, backoff_factor=0.1)))
                assert session.get(address, timeout=60).status_code == 403
            kernels = requests.get(address, {"token": server["token"]}, timeout=60).json()["kernelspecs"]
        finally:
            lab.terminate()
    assert kernels["python3"]["spec"]["argv"][0] == sys.executable
    assert (tmp_path / "notebooks/01_factor_preparation.ipynb").exists()
