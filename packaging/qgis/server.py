"""`nfz serve` as a child process. It ends when its standard input closes, so it cannot outlive QGIS."""

from __future__ import annotations

import json
import os
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

# QGIS sets these for its own Python and GDAL, and they would break ours.
FOREIGN_VARIABLES = ("PYTHON", "PROJ_", "GDAL_")


class ServerError(Exception):
    pass


class Server:
    """Safe across threads."""

    def __init__(self, on_message: Callable[[str], None]) -> None:
        self._on_message = on_message
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self.files: dict[str, str] = {}  # By their /vsicurl/ paths.

    def _relay(self, messages: IO[bytes]) -> None:
        for line in messages:
            self._on_message(line.decode(errors="replace").strip().removeprefix("nfz: error: "))

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            installation = json.loads(Path(__file__).with_name("installation.json").read_bytes())
            inherited = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_VARIABLES)}
            self._process = subprocess.Popen(
                [*installation["command"], "serve", "--json", "-"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=inherited | installation["environment"] | {"PYTHONUTF8": "1"},
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
            threading.Thread(target=self._relay, args=(self._process.stderr,), daemon=True).start()
        return self._process

    def add(self, file: str) -> str:
        """The path under which GDAL opens a .nfz."""
        if "\n" in file:
            raise ServerError(f"{file!r} has a line break in its name")
        with self._lock:
            try:
                process = self._running()
                assert process.stdin and process.stdout
                process.stdin.write(file.encode(errors="surrogateescape") + b"\n")
                process.stdin.flush()
                answer = json.loads(process.stdout.readline())
            except (OSError, ValueError) as error:
                advice = "if it was moved, run nfz qgis-plugin and install the plugin again"
                raise ServerError(f"nfcodec does not start; {advice}") from error
        if answer["error"]:
            raise ServerError(answer["error"])
        self.files[answer["path"]] = file
        return str(answer["path"])

    def close(self) -> None:
        if self._process is not None:
            with suppress(OSError), self._process:
                self._process.kill()
