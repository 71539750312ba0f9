"""The encoder's options. Their keywords, flags, help texts and checks all come from the one declaration here."""

import math
import numbers
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict, TypeVar, cast, get_args, get_type_hints

from nfcodec.errors import OptionError
from nfcodec.format.limits import MAX_FREQUENCIES, MAX_LAYER_UNITS, MAX_LAYERS, Activation, WeightFormat
from nfcodec.runtime.threads import MAX_THREADS

Function = TypeVar("Function", bound=Callable[..., Any])
Preset = Literal["multiscale", "siren", "fourier", "relu", "tanh"]
Overviews = Literal["auto", "yes", "no"]
Coordinates = Literal["auto", "xy", "xyz"]
Encoding = Literal["none", "basic", "gaussian"]
TARGETS = ("max_error", "rmse", "ratio", "size")
FIELD_OPTIONS = ("coordinates", "encoding", "frequencies", "sigma", "omega")
TRAINING_OPTIONS = ("activation", "layers", "width", "steps", "learning_rate")


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


@dataclass(frozen=True)
class Option:
    """Takes any value as text. Each subclass checks one kind of value."""

    help: str
    placeholder: str | None = None  # For its value, in the command's help.
    default: Any = None

    def from_text(self, text: str) -> Any:
        """The value for a flag's text. Raises ValueError if there is none."""
        return text

    def check(self, name: str, value: Any) -> Any:
        return str(value)


@dataclass(frozen=True)
class Choice(Option):
    choices: tuple[str, ...] = ()

    def from_text(self, text: str) -> str:
        return text.lower()

    def check(self, name: str, value: Any) -> Any:
        if value not in self.choices:
            raise OptionError(f"`{name}` must be one of {', '.join(self.choices)}, not {value!r}")
        return value


def _choice(kind: Any, help: str, default: str | None = None) -> Choice:
    return Choice(help, "|".join(get_args(kind)), default, get_args(kind))


@dataclass(frozen=True)
class WholeNumber(Option):
    placeholder: str = "N"
    low: int = 1
    high: int = 2**63 - 1

    def from_text(self, text: str) -> int:
        return int(text)

    def check(self, name: str, value: Any) -> int:
        if not (is_number(value) and self.low <= value <= self.high and value == int(value)):
            raise OptionError(f"`{name}` must be a whole number from {self.low} to {self.high}, not {value!r}")
        return int(value)


@dataclass(frozen=True)
class Number(Option):
    allowed: Literal["any", "0 or more", "above 0"] = "above 0"

    def from_text(self, text: str) -> float:
        return float(text)

    def check(self, name: str, value: Any) -> float:
        if not (is_number(value) and math.isfinite(value)):
            raise OptionError(f"`{name}` must be a finite number, not {value!r}")
        if self.allowed != "any" and (value < 0 or (value == 0 and self.allowed == "above 0")):
            raise OptionError(f"`{name}` must be {self.allowed}, not {value}")
        return float(value)


class CellValue(Option):
    """A whole number stays one, since a float cannot hold every 64-bit value."""

    def from_text(self, text: str) -> float:
        return int(text) if text.lstrip("+-").isdigit() else float(text)

    def check(self, name: str, value: Any) -> float:
        if not is_number(value):
            raise OptionError(f"`{name}` must be a number, not {value!r}")
        return int(value) if isinstance(value, numbers.Integral) else float(value)


class Crs(Option):
    def check(self, name: str, value: Any) -> str | None:
        from nfcodec.raster.crs import crs_text, parse_crs

        return crs_text(parse_crs(value))


class ByteCount(Option):
    def check(self, name: str, value: Any) -> int:
        pattern = r"\s*((?:\d+\.?\d*|\.\d+)(?:e\+?\d{1,2})?)\s*(?:([kmgt])i?)?(?:b|bytes?)?\s*"
        match = re.fullmatch(pattern, str(value).lower())
        count = float(match[1]) * 1024 ** " kmgt".index(match[2] or " ") if match else 0
        if not 1 <= count < 2**62:
            raise OptionError(f"`{name}` must be like 300KB, 0.3MB or 307200, not {value!r}")
        return int(count)


class Options(TypedDict, total=False):
    """The keywords of `compress` and `encode`, which are also the flags of `nfz compress`.

    Errors are in the raster's stored values. None stands for an option's default.
    """

    max_error: Annotated[float | None, Number("No valid cell moves by more than this.", "E", allowed="0 or more")]
    rmse: Annotated[float | None, Number("Stay within this RMSE. Combines with `max_error`.", "R", allowed="0 or more")]
    ratio: Annotated[float | None, Number("Be at least this many times smaller than the uncompressed cells.", "X")]
    size: Annotated[int | str | None, ByteCount("Fit into this size, such as 300KB. A KB is 1024 bytes.", "SIZE")]
    effort: Annotated[int, WholeNumber("0 skips training; 2 and 3 search longer.", "0..3", 1, low=0, high=3)]
    overviews: Annotated[
        Overviews,
        _choice(
            Overviews, "Store coarser copies, for maps. auto does so above 16 million cells a band.", default="auto"
        ),
    ]
    sea_level: Annotated[float | None, Number("Cells stay on, above or below this value.", "V", allowed="any")]
    nodata: Annotated[float | None, CellValue("Declare this value to be nodata.", "V")]
    assign_crs: Annotated[Any, Crs("Give the raster this CRS, in place of any that it has. No cell moves.", "CRS")]
    variable: Annotated[str | None, Option("The variable of a netCDF or HDF file, or the page of a TIFF.", "NAME")]
    preset: Annotated[
        Preset,
        _choice(
            Preset,
            "multiscale stores a small network and corrections. "
            "The others are coordinate fields: weights alone, never lossless.",
            default="multiscale",
        ),
    ]
    weights: Annotated[WeightFormat | None, _choice(WeightFormat, "How they are stored: int8, or float16 in a field.")]
    activation: Annotated[Activation | None, _choice(Activation, "The network's, in place of the preset's.")]
    layers: Annotated[int | None, WholeNumber("The number of hidden layers.", low=0, high=MAX_LAYERS)]
    width: Annotated[int | None, WholeNumber("Units in each hidden layer.", high=MAX_LAYER_UNITS)]
    coordinates: Annotated[Coordinates, _choice(Coordinates, "Fields: xyz is on the sphere.", default="auto")]
    encoding: Annotated[Encoding | None, _choice(Encoding, "Fields: how positions are encoded.")]
    frequencies: Annotated[int | None, WholeNumber("Fields: the number of Gaussian frequencies.", high=MAX_FREQUENCIES)]
    sigma: Annotated[float | None, Number("Fields: the spread of those frequencies.", "S")]
    omega: Annotated[float | None, Number("Fields: a sine network's first frequency.", "W")]
    steps: Annotated[int | None, WholeNumber("Training steps, in place of those of `effort`.", high=10**8)]
    learning_rate: Annotated[float | None, Number("The peak learning rate.", "L")]
    seed: Annotated[int, WholeNumber("For training.", default=0, low=0)]
    device: Annotated[str | None, Option("Where to train. By default it is cuda if there is one.", "NAME")]
    threads: Annotated[int | None, WholeNumber("Cores to use. By default it is all.", high=MAX_THREADS)]


DECLARATIONS: dict[str, Option] = {
    name: hint.__metadata__[0] for name, hint in get_type_hints(Options, include_extras=True).items()
}


def is_field(options: Options) -> bool:
    return options["preset"] != "multiscale"


def is_lossy(options: Options) -> bool:
    return is_field(options) or any(map(options.get, TARGETS))


def byte_budget(options: Options, raw_bytes: int) -> int | None:
    if options["ratio"] is not None:
        return int(min(max(raw_bytes / options["ratio"], 1), 2**62))
    return None if options["size"] is None else int(options["size"])


def changed_options(options: Options) -> set[str]:
    return {name for name, option in DECLARATIONS.items() if options.get(name) != option.default}


def check_options(options: Options) -> Options:
    """The options with every key, each checked or at its default."""
    if unknown := set(options) - set(DECLARATIONS):
        raise OptionError(f"there is no option {min(unknown)!r}")
    if isinstance(wanted := options.get("overviews"), bool):
        options = options | {"overviews": "yes" if wanted else "no"}
    given = {name: DECLARATIONS[name].check(name, value) for name, value in options.items() if value is not None}
    checked = cast(Options, {name: option.default for name, option in DECLARATIONS.items()} | given)
    changed = sorted(changed_options(checked), key=list(DECLARATIONS).index)
    targets = [f"`{name}`" for name in changed if name in TARGETS]
    if len(targets) > 1 and targets != ["`max_error`", "`rmse`"]:
        raise OptionError(f"{' and '.join(targets)} cannot be combined; only `rmse` combines with `max_error`")
    if is_field(checked):
        if checked["overviews"] == "yes":
            raise OptionError("a field gives any grid by itself; leave out `overviews`")
        if checked["effort"] == 0 or checked["layers"] == 0:
            raise OptionError("a field needs training and a hidden layer: `effort` and `layers` must be 1 or more")
    elif misplaced := [name for name in changed if name in FIELD_OPTIONS]:
        raise OptionError(f"`{misplaced[0]}` needs a field preset: siren, fourier, relu or tanh")
    elif checked["effort"] == 0 and (trained := [name for name in changed if name in TRAINING_OPTIONS]):
        raise OptionError(f"`{trained[0]}` needs training, which `effort` 0 skips")
    return checked


def describes_options(function: Function) -> Function:
    """Put a line for each option in place of the line `**options` in a function's docstring."""

    def lines(found: re.Match[str]) -> str:
        return "\n".join(
            textwrap.fill(describe(name, option), 116, initial_indent=found[1], subsequent_indent=found[1] + "    ")
            for name, option in DECLARATIONS.items()
        )

    def describe(name: str, option: Option) -> str:
        choices = f" One of {', '.join(option.choices)}." if isinstance(option, Choice) else ""
        default = "" if option.default is None else f" The default is {option.default}."
        return f"{name}: {option.help}{choices}{default}"

    function.__doc__ = re.sub(r"(?m)(?<=:\n)(^ +)\*\*options$", lines, function.__doc__ or "")
    return function
