"""Checks text grids. GDAL reads any word as some number, pads a short file, and rounds to float32 or int32."""

import io
import itertools
import posixpath
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio.shutil

from nfcodec.errors import NfzError, explained
from nfcodec.format.tiling import Box
from nfcodec.gdal.environment import decode_text
from nfcodec.gdal.sources.files import local_files
from nfcodec.raster.georeferencing import window_of

ASCII_DRIVERS = ("AAIGrid", "GRASSASCIIGrid")
TEXT_DRIVERS = (*ASCII_DRIVERS, "XYZ")
BLOCK_BYTES = 2**22
HEADER_LINE = re.compile(rb"\s*(?!nan|null(?!\s*:)|inf)[a-z_#\"/]|\s*$|\xef\xbb\xbf\D", re.IGNORECASE)
NULL_WORDS = (b"null", b"*")
# The names by which GDAL finds an XYZ file's columns. Without all three, it takes the first three columns.
XYZ_COLUMNS = ("x|lon.*|east.*", "y|lat.*|north.*", "z|alt.*|height")


class TextGrid(NamedTuple):
    path: Path  # Of its plain text.
    name: str

    def blocks(self) -> Iterator[bytes]:
        """Whole lines, without the header."""
        with self.path.open("rb") as file:
            while (line := file.readline(BLOCK_BYTES)) and HEADER_LINE.match(line) and b"\r" not in line.rstrip():
                pass
            # With old Mac line ends, that one "line" holds the header too.
            lines = line.removeprefix(b"\xef\xbb\xbf").split(b"\r")
            first = next((at for at, text in enumerate(lines) if not HEADER_LINE.match(text)), len(lines))
            start = b"\r".join(lines[first:])
            while block := start + file.read(BLOCK_BYTES) + file.readline():
                start = b""
                yield block.rstrip(b"\x1a")

    def header(self) -> dict[str, str]:
        """An ASCII grid's, with lower-case keys."""
        with self.path.open("rb") as file:
            lines = itertools.takewhile(HEADER_LINE.match, file.read(2**12).lower().splitlines())
        pairs = (re.match(r"\W*(\w+)[\s:]+(\S+)", decode_text(line)) for line in lines)
        return {pair[1]: pair[2] for pair in pairs if pair}

    def numbers(self, words: np.ndarray) -> np.ndarray:
        try:
            return words.astype(np.float64)
        except ValueError:
            if words.size > 1:
                halves = [self.numbers(half) for half in np.array_split(words.ravel(), 2)]
                return np.concatenate(halves).reshape(words.shape)
        raise NfzError(f"{self.name} has a value that is not a plain number: {decode_text(words.flat[0][:40])!r}")


@contextmanager
def text_of(dataset: Any, name: str) -> Iterator[TextGrid]:
    """A grid in an archive, in memory or behind a URL is copied out, since only GDAL can reach it."""
    location = dataset.files[0]
    if location.lower().endswith(".gz") and not location.startswith("/vsigzip/"):
        location = f"/vsigzip/{location}"
    if not location.startswith("/vsi"):
        yield TextGrid(Path(location), name)
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, Path(location).name)
        if (
            location.startswith("/vsitar/")
            and (archives := local_files([location]))
            and tarfile.is_tarfile(archives[0])
        ):
            # GDAL takes the end of a file in a tar for an error when it copies one.
            member = posixpath.normpath(location.rpartition(archives[0].name)[2].lstrip("}/"))
            with explained(f"cannot read {name}", tarfile.TarError), tarfile.open(archives[0]) as archive:
                entry = next(entry for entry in archive if posixpath.normpath(entry.name).lstrip("/") == member)
                with copy.open("wb") as file:
                    shutil.copyfileobj(archive.extractfile(entry) or io.BytesIO(), file)
        else:
            rasterio.shutil.copyfiles(location, copy)
        yield TextGrid(copy, name)


def _rounded(words: np.ndarray, numbers: np.ndarray, dtype: str) -> bool:
    """Whether `dtype` changes a number within the digits that were written."""
    with np.errstate(all="ignore"):
        errors = np.abs(numbers.astype(dtype) - numbers)
        if not (changed := (errors > 0) & np.isfinite(numbers)).any():
            return False
        digits, _, exponents = np.strings.partition(np.strings.lower(words[changed]), b"e")
        decimals = np.strings.str_len(np.strings.partition(np.strings.rstrip(digits, b"0"), b".")[2])
        last_digit = 10.0 ** (np.where(exponents == b"", b"0", exponents).astype(np.float64) - decimals)
    # Programs print a float32 with up to 17 digits, which float64 then parses a last place off.
    return bool((errors[changed] > np.maximum(0.5000001 * last_digit, np.abs(numbers[changed]) * 1e-15)).any())


def _scratch_cells(shape: tuple[int, int]) -> np.ndarray:
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float64, "w+", shape=shape)


class AsciiTable:
    """The values of an ESRI or GRASS ASCII grid. Refuses one whose values are not exactly its cells."""

    def __init__(self, grid: TextGrid, dataset: Any) -> None:
        self._grid = grid
        self._shape = dataset.shape
        header = grid.header()
        self.scale = float(header.get("multiplier", "1").replace(",", "."))
        null = header.get("null") or header.get("nodata_value") or "0"
        named_null = not re.match(r"[-+.\d]|nan|inf", null)
        self._null_words = [*NULL_WORDS, *[null.encode()] * named_null]
        self.nodata = np.nan if named_null or dataset.nodata is None else dataset.nodata
        self.is_rounded = False
        # GDAL takes these words for 0, or for a number that it does not mask.
        self.is_misread = named_null
        count = 0
        for words, numbers in self._values():
            count += len(words)
            missing = np.isin(words, self._null_words)
            self.is_misread |= bool(missing.any()) or ("int" in dataset.dtypes[0] and not np.isfinite(numbers).all())
            data = ~missing & (~np.isclose(numbers, self.nodata, rtol=1e-6, atol=0) | (np.abs(numbers) < 1e30))
            self.is_rounded = self.is_rounded or _rounded(words[data], numbers[data], dataset.dtypes[0])
        if count != (cells := dataset.width * dataset.height):
            raise NfzError(f"{grid.name} has {count} values, but its header says {cells}; is it cut short?")

    def _values(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for block in self._grid.blocks():
            words = np.array(block.replace(b",", b".").replace(b"NULL", b"null").split(), "S")
            present = ~np.isin(words, self._null_words)
            numbers = np.full(len(words), self.nodata)
            numbers[present] = self._grid.numbers(words[present])
            yield words, numbers

    def cells(self) -> np.ndarray:
        """As float64, in a temporary file."""
        cells = _scratch_cells(self._shape)
        start = 0
        for _, numbers in self._values():
            cells.reshape(-1)[start : start + len(numbers)] = numbers
            start += len(numbers)
        return cells


class XyzTable:
    """The columns of an XYZ grid. GDAL places its points, but reads only one column of values, and as float32."""

    def __init__(self, grid: TextGrid, dataset: Any) -> None:
        self._grid = grid
        self._dataset = dataset
        count = next(self._rows()).shape[1]
        with grid.path.open("rb") as file:
            lines = decode_text(file.read(2**16)).removeprefix("\ufeff").splitlines()
        header = next((line for line in lines if line.strip() and not line.startswith(("#", "/"))), "")
        names = re.findall(r'"([^"]*)"|([^\s,;"]+)', header) if HEADER_LINE.match(header.encode()) else []
        self._names = ["".join(name) for name in names] if len(names) == count else [*map(str, range(1, count + 1))]
        named = [
            [column for column, name in enumerate(self._names) if re.fullmatch(pattern, name.lower())]
            for pattern in XYZ_COLUMNS
        ]
        self._x, self._y, self.z = [columns[-1] for columns in named] if all(named) else range(3)

    @property
    def value_columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self._names) if column not in (self._x, self._y)}

    def _rows(self) -> Iterator[np.ndarray]:
        """Blocks of words, as (lines, columns)."""
        for block in self._grid.blocks():
            if not (block := block.strip()):
                continue
            first_line = re.split(rb"[\r\n]", block, maxsplit=1)[0]
            spaced = len(first_line.replace(b", ", b",").split()) > 2
            decimal_commas = b"." not in block and (b";" in first_line or spaced)
            block = block.replace(b",", b"." if decimal_commas else b" ").replace(b";", b" ")
            words = np.array(block.split(), "S")
            count = len(block[: len(first_line)].split())
            if len(words) % count:
                raise NfzError(f"{self._grid.name} has lines with different numbers of values")
            yield words.reshape(-1, count)

    def is_rounded(self) -> bool:
        """Refuses a table whose coordinates or heights are not all numbers."""
        dtype = self._dataset.dtypes[0]
        rounded = False
        for words in self._rows():
            heights = self._grid.numbers(words[:, [self._x, self._y, self.z]])[:, 2]
            rounded = rounded or _rounded(words[:, self.z], heights, dtype)
        return rounded

    def cells(self, column: int) -> np.ndarray:
        """One column as a float64 grid, in a temporary file."""
        dataset = self._dataset
        cells = _scratch_cells(dataset.shape)
        whole = Box(0, 0, *dataset.shape)
        for box in whole.blocks(max(BLOCK_BYTES // dataset.width, 1), dataset.width):
            cells[box.within(whole)] = dataset.read(1, window=window_of(box))
        for words in self._rows():
            xs, ys, heights, values = self._grid.numbers(words[:, [self._x, self._y, self.z, column]]).T
            positions = np.floor(~dataset.transform @ (xs, ys)).astype(np.intp)
            index = positions[1].clip(0, dataset.height - 1), positions[0].clip(0, dataset.width - 1)
            if not np.allclose(cells[index], heights, rtol=1e-6, atol=1e-37, equal_nan=True):
                raise NfzError(f"{self._grid.name} has points that repeat, or that do not lie on one grid")
            if column != self.z and dataset.nodata in values:
                raise NfzError(f"{self._grid.name} has gaps, and its values include their nodata, {dataset.nodata:g}")
            cells[index] = values
        return cells
