"""The QGIS plugin. It runs in QGIS's own Python, and reaches nfcodec only through `nfz serve`."""

from typing import Any


def classFactory(interface: Any) -> Any:
    from .plugin import Plugin

    return Plugin(interface)
