"""The plugin in the real QGIS desktop, on a machine that has compiled no kernel."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from terrain import read, terrain, write

import nfcodec

# Nothing may go to the network, and the proxy is a closed port on loopback.
SETTINGS = """
[core]
NewsFeed\\httpsfeedqgisorg\\disabled=true
[app]
news-feed\\items\\httpsfeedqgisorg\\disabled=true
plugin_installer\\checkOnStart=false
[plugin-manager]
automatically-check-for-updates=false
[qgis]
checkVersion=false
[proxy]
proxyEnabled=true
proxyHost=127.0.0.1
proxyPort=9
proxyType=HttpProxy
[PythonPlugins]
processing=true
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("qgis")
    source = write(home / "dem.tif", terrain((900, 1300), "int16", smoothness=2.3), nodata=-32768)
    nfcodec.compress(source, f"{home}/maps/", effort=0, overviews="yes")
    (home / "cut.nfz").write_bytes((home / "maps" / "dem.nfz").read_bytes()[:9999])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMBA_CACHE_DIR", str(home / "kernels"))
        nfcodec.write_qgis_plugin(home)
    (home / "profiles" / "default" / "QGIS").mkdir(parents=True)
    (home / "profiles" / "default" / "QGIS" / "QGIS3.ini").write_text(SETTINGS)
    script = Path(__file__).with_name("desktop.py")
    command = ["qgis", "--nologo", "--noversioncheck", "--profiles-path", home, "--code", script]
    environment = os.environ | {"TEST_FOLDER": str(home), "HOME": str(home)}
    subprocess.run(["xvfb-run", "-a", "-s", "-screen 0 1280x800x24", *command], env=environment, cwd=home, timeout=240)
    return home


def test_dropping_browsing_processing_and_moving_a_project(home):
    findings = json.loads((home / "findings.json").read_text())
    assert "failure" not in findings, findings["failure"]
    assert "cut.nfz" in findings["message"] and "cut short" in findings["message"]
    assert findings["reopened"] == [["dem", True, "EPSG:32633"]] * 3
    project = (home / "moved" / "map.qgs").read_text()
    assert "./dem.nfz" in project and "vsicurl" not in project

    subprocess.run(["gdaldem", "hillshade", "-q", home / "dem.tif", home / "expected.tif"], check=True)
    assert np.array_equal(read(home / "hillshade.tif"), read(home / "expected.tif"))
    assert read(home / "slope.tif", masked=True).std() > 1
    dropped, reopened = (read(home / f"{name}.png")[0] for name in ("dropped", "reopened"))
    assert len(np.unique(dropped)) > 150 and len(np.unique(reopened)) > 150

    # Compiling takes about five seconds.
    assert findings["stall on dropping"] < 3 and findings["stall on reopening"] < 3

    (server,) = findings["servers"]
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", server], capture_output=True, text=True).stdout
        if state[:1] in ("", "Z"):
            return
        time.sleep(0.1)
    pytest.fail("the server outlived QGIS")
