"""Layers read from a local server, and projects name the .nfz files themselves."""

from __future__ import annotations

import html
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsApplication, QgsMessageLog, QgsPathResolver, QgsProject, QgsRasterLayer, QgsTask
from qgis.PyQt.QtCore import QObject, pyqtSignal

from .browser import KEY, DropHandler, ItemProvider, is_nfz
from .server import Server, ServerError


def bypass_proxies() -> None:
    """A proxy would get GDAL's requests for loopback too, also those of Processing's programs."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if listed != "*" and "127.0.0.1" not in listed.split(","):
        listed = f"127.0.0.1,{listed}".rstrip(",")
    os.environ.update(no_proxy=listed, NO_PROXY=listed)


class OpenTask(QgsTask):
    """A new layer reads cells for its style, and the first read on a machine waits for kernels to compile."""

    def __init__(self, plugin: Plugin, file: str) -> None:
        super().__init__(f"Opening {html.escape(Path(file).name)}", QgsTask.Flags())
        self._plugin = plugin
        self._file = file
        self._layer: Any = None

    def run(self) -> bool:
        try:
            path = self._plugin.server.add(self._file)
        except ServerError as error:
            self._plugin.failed.emit(str(error))
            return True
        self._layer = QgsRasterLayer(path, Path(self._file).stem, "gdal")
        self._layer.moveToThread(QgsApplication.instance().thread())
        return True

    def finished(self, succeeded: bool) -> None:
        self._plugin.tasks.discard(self)
        if self._layer is not None and self._layer.isValid():
            QgsProject.instance().addMapLayer(self._layer)
        elif self._layer is not None:
            self._plugin.failed.emit(f"GDAL cannot open {self._file}")


class Plugin(QObject):
    failed = pyqtSignal(str)  # It carries a message from any thread to the UI's.

    def __init__(self, interface: Any) -> None:
        super().__init__()
        self._interface = interface
        self._undo = ExitStack()
        self.tasks: set[OpenTask] = set()  # QGIS holds no reference to a task's Python half.
        self.server = Server(self.failed.emit)
        self.failed.connect(self._show)
        bypass_proxies()
        self._undo.callback(self.server.close)
        self._undo.callback(QgsPathResolver.removePathWriter, QgsPathResolver.setPathWriter(self._file_of))
        self._undo.callback(QgsPathResolver.removePathPreprocessor, QgsPathResolver.setPathPreprocessor(self._path_of))

    def initProcessing(self) -> None:
        """`qgis_process` loads only plugins that have this."""

    def initGui(self) -> None:
        drops = DropHandler(self.open)
        self._interface.registerCustomDropHandler(drops)
        self._undo.callback(self._interface.unregisterCustomDropHandler, drops)
        items = ItemProvider(self.open)
        registry = QgsApplication.dataItemProviderRegistry()
        registry.addProvider(items)
        self._undo.callback(registry.removeProvider, items)

    def unload(self) -> None:
        self._undo.close()

    def open(self, file: str) -> None:
        """Add a .nfz, by its path or URL, to the project."""
        task = OpenTask(self, file if "://" in file else str(Path(file).absolute()))
        self.tasks.add(task)
        QgsApplication.taskManager().addTask(task)

    def _show(self, message: str) -> None:
        QgsMessageLog.logMessage(message, KEY, Qgis.Warning, False)
        if self._interface is not None:
            self._interface.messageBar().pushWarning(KEY, html.escape(message))

    def _file_of(self, path: str) -> str:
        return self.server.files.get(path, path)

    def _path_of(self, saved: str) -> str:
        """QGIS passes a relative path as the project has it. One that fails is left for QGIS to report."""
        if not is_nfz(saved):
            return saved
        file = saved if "://" in saved else os.path.normpath(Path(QgsProject.instance().absolutePath(), saved))
        try:
            return self.server.add(file)
        except ServerError as error:
            self.failed.emit(str(error))
            return saved
