"""The encoder's options, checked once."""

import math
import numbers
import re
from dataclasses import dataclass, fields
from typing import Any, Literal, TypedDict, get_args

from nfcodec.container.header import MOST_FREQUENCIES, MOST_LAYER_WIDTH, MOST_LAYERS, Activation, WeightFormat
from nfcodec.errors import OptionError
from nfcodec.parallel import thread_count

Preset = Literal["multiscale", "siren", "fourier", "relu", "tanh"]
Coordinates = Literal["auto", "xy", "xyz"]
Encoding = Literal["none", "basic", "gaussian"]
CHOICES = {
    "preset": get_args(Preset),
    "weights": get_args(WeightFormat),
    "activation": get_args(Activation),
    "coordinates": get_args(Coordinates),
    "encoding": get_args(Encoding),
}
_WHOLE_NUMBERS = {
    "effort": (0, 3),
    "layers": (0, MOST_LAYERS),
    "width": (1, MOST_LAYER_WIDTH),
    "frequencies": (1, MOST_FREQUENCIES),
    "steps": (1, 10**8),
    "seed": (0, 2**63 - 1),
}
_POSITIVE = ("ratio", "sigma", "omega", "learning_rate")
_FIELD_ONLY = ("coordinates", "encoding", "frequencies", "sigma", "omega")


class Options(TypedDict, total=False):
    """The keywords of `compress` and `encode`. They are the flags of `nfz compress`."""

    max_error: float | None
    rmse: float | None
    ratio: float | None
    size: int | str | None
    preset: Preset
    weights: WeightFormat | None
    effort: int
    activation: Activation | None
    layers: int | None
    width: int | None
    coordinates: Coordinates
    encoding: Encoding | None
    frequencies: int | None
    sigma: float | None
    omega: float | None
    steps: int | None
    learning_rate: float | None
    seed: int
    device: str | None
    nodata: float | None
    variable: str | None
    sea_level: float | None
    threads: int | None


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_size(size: object) -> int:
    """Bytes, from a number or from text such as '300KB' or '0.3 mb'."""
    match = re.fullmatch(
        r"\s*((?:\d+\.?\d*|\.\d+)(?:e\+?\d{1,2})?)\s*(?:([kmgt])i?)?(?:b|bytes?)?\s*", str(size).lower()
    )
    count = float(match[1]) * 1024 ** " kmgt".index(match[2] or " ") if match else 0
    if not 1 <= count < 2**62:
        raise OptionError(f"--size must be like 300KB, 0.3MB or 307200, not {size!r}")
    return int(count)


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


@dataclass(frozen=True)
class Settings:
    max_error: float | None = None
    rmse: float | None = None
    ratio: float | None = None
    size: int | None = None
    preset: Preset = "multiscale"
    weights: WeightFormat = "int8"
    effort: int = 1
    activation: Activation | None = None
    layers: int | None = None
    width: int | None = None
    coordinates: Coordinates = "auto"
    encoding: Encoding | None = None
    frequencies: int | None = None
    sigma: float | None = None
    omega: float | None = None
    steps: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    device: str | None = None
    nodata: float | None = None
    variable: str | None = None
    sea_level: float | None = None
    threads: int = 1

    @property
    def is_field(self) -> bool:
        return self.preset != "multiscale"

    @property
    def is_lossy(self) -> bool:
        return self.is_field or any((self.max_error, self.rmse, self.ratio, self.size))

    def byte_budget(self, raw_bytes: int) -> int | None:
        return self.size if self.ratio is None else int(min(max(raw_bytes / self.ratio, 1), 2**62))


def _checked(name: str, value: Any) -> Any:
    if name in CHOICES and value not in CHOICES[name]:
        raise OptionError(f"{flag(name)} must be one of {', '.join(CHOICES[name])}, not {value!r}")
    if name in _WHOLE_NUMBERS:
        low, high = _WHOLE_NUMBERS[name]
        if not (is_number(value) and low <= value <= high and value == int(value)):
            raise OptionError(f"{flag(name)} must be a whole number from {low} to {high}, not {value!r}")
        return int(value)
    if name in (*_POSITIVE, "max_error", "rmse", "sea_level", "nodata"):
        if not is_number(value) or not (name == "nodata" or math.isfinite(value)):
            raise OptionError(f"{flag(name)} must be a finite number, not {value!r}")
        if name in _POSITIVE and value <= 0:
            raise OptionError(f"{flag(name)} must be above 0, not {value}")
        if name in ("max_error", "rmse") and value < 0:
            raise OptionError(f"{flag(name)} must be 0 or more, not {value}")
        return int(value) if name == "nodata" and isinstance(value, numbers.Integral) else float(value)
    if name == "variable":
        return str(value)  # A TIFF's page is a number.
    return parse_size(value) if name == "size" else value


def check_options(options: Options) -> Settings:
    if unknown := set(options) - {field.name for field in fields(Settings)}:
        raise OptionError(f"there is no option {min(unknown)!r}")
    given = {name: _checked(name, value) for name, value in options.items() if value is not None}
    targets = [flag(name) for name in ("max_error", "rmse", "ratio", "size") if name in given]
    if len(targets) > 1 and targets != ["--max-error", "--rmse"]:
        raise OptionError(f"{' and '.join(targets)} cannot be combined; only --rmse combines with --max-error")
    if given.get("preset", "multiscale") != "multiscale":
        given.setdefault("weights", "float16")
        if given.get("effort") == 0 or given.get("layers") == 0:
            raise OptionError("a field needs training and a hidden layer: --effort and --layers must be 1 or more")
    elif misplaced := [name for name in _FIELD_ONLY if given.get(name, "auto") != "auto"]:
        raise OptionError(f"{flag(misplaced[0])} needs a field preset: siren, fourier, relu or tanh")
    elif given.get("effort") == 0 and (
        trained := {"activation", "layers", "width", "steps", "learning_rate"} & set(given)
    ):
        raise OptionError(f"{flag(min(trained))} needs training, which --effort 0 skips")
    given["threads"] = thread_count(given.get("threads"))
    return Settings(**given)
