"""What a user does in QGIS. `qgis --code` runs it in the test's folder, and it writes findings.json there."""

import json
import os
import shutil
import subprocess
import time
import traceback
from pathlib import Path

import pyplugin_installer
import qgis.utils
from qgis.core import QgsApplication, QgsMimeDataUtils, QgsProject
from qgis.PyQt.QtCore import QEventLoop, QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from qgis.PyQt.QtGui import QDragEnterEvent, QDropEvent
from qgis.utils import iface

HOME = Path(os.environ["TEST_FOLDER"])
findings = {}
ticks = []


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        loop = QEventLoop()
        QTimer.singleShot(30, loop.quit)
        loop.exec()


def layers():
    return sorted(QgsProject.instance().mapLayers().values(), key=lambda layer: layer.name())


def drop(data):
    for event, place in ((QDragEnterEvent, QPoint(9, 9)), (QDropEvent, QPointF(9, 9))):
        QgsApplication.sendEvent(iface.mainWindow(), event(place, Qt.CopyAction, data, Qt.LeftButton, Qt.NoModifier))


def drop_file(path):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path))])
    drop(data)


def draw(name):
    canvas = iface.mapCanvas()
    drawn = []
    wait_until(canvas.layers)
    canvas.zoomToFullExtent()
    canvas.mapCanvasRefreshed.connect(lambda: drawn.append(True))
    canvas.refresh()
    wait_until(lambda: drawn and not canvas.isDrawing())
    canvas.saveAsImage(str(HOME / name))


def longest_stall(action):
    ticks[:] = [time.monotonic()]
    action()
    ticks.append(time.monotonic())
    return max(later - earlier for earlier, later in zip(ticks, ticks[1:]))  # noqa: B905, RUF007


def open_by_dropping():
    drop_file(HOME / "maps" / "dem.nfz")
    wait_until(layers)
    draw("dropped.png")


def reopen_moved():
    assert QgsProject.instance().read(str(HOME / "moved" / "map.qgs"))
    draw("reopened.png")


def restart_with_no_kernels():
    qgis.utils.unloadPlugin("nfcodec_qgis")
    shutil.rmtree(HOME / "kernels")
    assert qgis.utils.loadPlugin("nfcodec_qgis") and qgis.utils.startPlugin("nfcodec_qgis")


def use_qgis():
    import processing

    iface.mainWindow().resize(1280, 800)
    pyplugin_installer.instance().installFromZipFile(str(HOME / "nfcodec-qgis.zip"))
    findings["stall on dropping"] = longest_stall(open_by_dropping)
    for tool, parameters in (("gdal:hillshade", {"BAND": 1}), ("native:slope", {})):
        output = str(HOME / f"{tool.partition(':')[2]}.tif")
        processing.run(tool, {"INPUT": layers()[0], "OUTPUT": output, **parameters})

    (provider,) = [one for one in QgsApplication.dataItemProviderRegistry().providers() if one.name() == "nfcodec"]
    item = provider.createDataItem(str(HOME / "maps" / "dem.nfz"), None)
    item.handleDoubleClick()
    drop(QgsMimeDataUtils.encodeUriList(item.mimeUris()))
    wait_until(lambda: len(layers()) == 3)

    iface.messageBar().clearWidgets()
    drop_file(HOME / "cut.nfz")
    wait_until(iface.messageBar().items)
    findings["message"] = iface.messageBar().items()[0].text()

    QgsProject.instance().write(str(HOME / "maps" / "map.qgs"))
    QgsProject.instance().clear()
    (HOME / "maps").rename(HOME / "moved")
    restart_with_no_kernels()
    findings["stall on reopening"] = longest_stall(reopen_moved)
    findings["reopened"] = [[layer.name(), layer.isValid(), layer.crs().authid()] for layer in layers()]
    children = subprocess.run(["pgrep", "-P", str(os.getpid()), "-f", "serve"], capture_output=True, text=True)
    findings["servers"] = children.stdout.split()


def main():
    try:
        use_qgis()
    except BaseException:
        findings["failure"] = traceback.format_exc()
    (HOME / "findings.json").write_text(json.dumps(findings))
    os._exit(0)  # As in a crash, the plugin gets no chance to stop its server.


clock = QTimer()
clock.timeout.connect(lambda: ticks.append(time.monotonic()))
clock.start(20)
QTimer.singleShot(0, main)
