"""`write_qgis_plugin`."""

import json
import os
import sys
import zipfile
from importlib.resources import files
from pathlib import Path

import nfcodec
from nfcodec.io.outputs import choose_output, staged

FOLDER = "nfcodec_qgis"  # QGIS imports it by this name, which must not hide the library.
# What this installation may depend on, and a QGIS that is started from the desktop would lack.
KEPT_VARIABLES = ("PYTHONPATH", "PROJ_DATA", "PROJ_LIB", "GDAL_DATA", "NUMBA_CACHE_DIR")


def write_qgis_plugin(dst: str | os.PathLike[str] | None = None, *, overwrite: bool = False) -> Path:
    """Write the QGIS plugin as a ZIP file, set up to decode with this installation, and return its path.

    Args:
        dst: The file to write, or its folder. By default it is nfcodec-qgis.zip.
        overwrite: Whether to replace an existing file.
    """
    path = choose_output(dst, "nfcodec-qgis", ".zip")
    installation = {
        "command": [sys.executable, "-P", "-c", "from nfcodec.cli.main import main; main()"],
        "environment": {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ},
    }
    plugin = files("nfcodec.qgis_plugin")
    contents = {file.name: file.read_text("utf-8") for file in plugin.iterdir() if file.is_file()}
    contents["metadata.txt"] += f"version={nfcodec.__version__}\n"
    contents["installation.json"] = json.dumps(installation, indent=2)
    with staged(path, [], overwrite) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, text in sorted(contents.items()):
            archive.writestr(f"{FOLDER}/{name}", text)
    return path
