"""Checks text grids. GDAL reads any word as some number, pads a short file, and rounds to float32 or int32."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nfcodec.errors import NfzError

BLOCK_BYTES = 2**22
HEADER_LINE = re.compile(rb"\s*(?!nan|null|inf)[a-z_#\"]|\s*$|\xef\xbb\xbf\D", re.IGNORECASE)
NULL_WORDS = (b"null", b"*")


def _blocks(path: Path) -> Iterator[bytes]:
    """Whole lines, without the header."""
    with path.open("rb") as file:
        while (line := file.readline(BLOCK_BYTES)) and HEADER_LINE.match(line) and b"\r" not in line.rstrip():
            pass
        # With old Mac line ends, that one "line" holds the header too.
        lines = line.removeprefix(b"\xef\xbb\xbf").split(b"\r")
        first = next((at for at, own in enumerate(lines) if not HEADER_LINE.match(own)), len(lines))
        start = b"\r".join(lines[first:])
        while block := start + file.read(BLOCK_BYTES) + file.readline():
            start = b""
            yield block.rstrip(b"\x1a")


def _numbers(words: np.ndarray, path: Path) -> np.ndarray:
    try:
        return words.astype(np.float64)
    except ValueError:
        if len(words) > 1:
            return np.concatenate([_numbers(half, path) for half in np.array_split(words, 2)])
    raise NfzError(f"{path} has a value that is not a plain number: {words[0][:40].decode(errors='replace')!r}")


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


def ascii_grid_needs_float64(path: Path, cells: int, dtype: str, nodata: float | None) -> bool:
    """For an ESRI or GRASS ASCII grid. Refuses one whose values are not exactly its cells."""
    count, rounded = 0, False
    for block in _blocks(path):
        words = np.array(block.replace(b",", b".").split(), "S")
        count += len(words)
        words = words[~np.isin(words, NULL_WORDS)]
        numbers = _numbers(words, path)
        data = ~np.isclose(numbers, np.nan if nodata is None else nodata, rtol=1e-6, atol=0) | (np.abs(numbers) < 1e30)
        rounded = rounded or _rounded(words[data], numbers[data], dtype)
    if count != cells:
        raise NfzError(f"{path} has {count} values, but its header says {cells}; is it cut short?")
    return rounded


def xyz_is_rounded(path: Path, dtype: str) -> bool:
    """For an XYZ grid, which GDAL cannot read as float64. Refuses one with anything but numbers."""
    rounded = False
    for block in _blocks(path):
        first_line = block.partition(b"\n")[0].strip()
        decimal_commas = b"." not in block and (b";" in first_line or len(first_line.replace(b", ", b",").split()) > 2)
        block = block.replace(b",", b"." if decimal_commas else b" ").replace(b";", b" ")
        words = np.array(block.split(), "S")
        numbers = _numbers(words, path)
        if len(block.partition(b"\n")[0].split()) == 3 and len(words) % 3 == 0:
            rounded = rounded or _rounded(words[2::3], numbers[2::3], dtype)
    return rounded
