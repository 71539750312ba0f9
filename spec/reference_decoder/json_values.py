"""Checked access to the header's JSON. Each function returns its value or raises InvalidFile."""

import json
import sys
from collections.abc import Collection
from typing import Any

from .conventions import InvalidFile, require

LARGEST = sys.float_info.max


def parse(content: bytes) -> Any:
    try:
        return json.loads(content.decode("utf-8"), parse_constant=refuse_constant)
    except (ValueError, RecursionError) as error:
        raise InvalidFile(f"the header is not JSON: {error}") from error


def refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is a Python extension")


def an_object(value: Any, name: str) -> dict[str, Any]:
    require(isinstance(value, dict), f"{name} must be an object")
    return value


def a_list(value: Any, name: str, shortest: int = 0, longest: float = LARGEST) -> list[Any]:
    require(isinstance(value, list) and shortest <= len(value) <= longest, f"{name} must be a list of allowed length")
    return value


def an_integer(value: Any, name: str, low: int, high: float = LARGEST) -> int:
    # Not isinstance, for which True is an int.
    require(type(value) is int and low <= value <= high, f"{name} must be an integer in its range")
    return value


def a_number(value: Any, name: str, low: float = -LARGEST, high: float = LARGEST) -> float:
    require(type(value) in (int, float) and low <= value <= high, f"{name} must be a number in its range")
    return float(value)


def numbers(value: Any, name: str, count: int) -> list[float]:
    return [a_number(entry, name) for entry in a_list(value, name, count, count)]


def a_boolean(value: Any, name: str) -> bool:
    require(isinstance(value, bool), f"{name} must be true or false")
    return value


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    require(isinstance(value, str) and value in choices, f"unknown {name}: {value!r}")
    return value
