"""The two ways to open a .nfz: an item in the Browser panel, and a drop on the window."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsDataItem, QgsDataItemProvider, QgsDataProvider, QgsMimeDataUtils
from qgis.gui import QgsCustomDropHandler
from qgis.PyQt import sip

KEY = "nfcodec"
OpenFile = Callable[[str], None]


def is_nfz(name: str) -> bool:
    return (name.partition("?")[0] if "://" in name else name).lower().endswith(".nfz")


class Item(QgsDataItem):
    def __init__(self, parent: Any, path: str, open_file: OpenFile) -> None:
        super().__init__(QgsDataItem.Custom, parent, Path(path).name, path)
        self._open_file = open_file
        self.setState(QgsDataItem.Populated)  # It has no children.

    def icon(self) -> Any:
        return QgsApplication.getThemeIcon("mIconRaster.svg")

    def handleDoubleClick(self) -> bool:
        self._open_file(self.path())
        return True

    def hasDragEnabled(self) -> bool:
        return True

    def mimeUris(self) -> list[Any]:
        uri = QgsMimeDataUtils.Uri()
        uri.layerType = "custom"
        uri.providerKey = KEY
        uri.name = self.name()
        uri.uri = self.path()
        return [uri]


class ItemProvider(QgsDataItemProvider):
    def __init__(self, open_file: OpenFile) -> None:
        super().__init__()
        self._open_file = open_file

    def name(self) -> str:
        return KEY

    def capabilities(self) -> Any:
        return QgsDataProvider.File

    def createDataItem(self, path: str, parent: Any) -> Item | None:
        if not is_nfz(path):
            return None
        item = Item(parent, path, self._open_file)
        sip.transferto(item, None)  # The Browser owns it from here on.
        return item


class DropHandler(QgsCustomDropHandler):
    def __init__(self, open_file: OpenFile) -> None:
        super().__init__()
        self._open_file = open_file

    def handleFileDrop(self, path: str) -> bool:
        if is_nfz(path):
            self._open_file(path)
        return is_nfz(path)

    def customUriProviderKey(self) -> str:
        return KEY

    def handleCustomUriDrop(self, uri: Any) -> None:
        self._open_file(uri.uri)
