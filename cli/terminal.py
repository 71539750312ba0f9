"""What all commands share: common options, progress bars and safe printing."""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, get_type_hints

import click

import nfcodec

Command = TypeVar("Command", bound=Callable[..., Any])
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Print only errors.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
plot = click.option("--plot", metavar="PNG", help="Also draw a picture.")
_DECLARATIONS = {
    name: hint.__metadata__[0] for name, hint in get_type_hints(nfcodec.Options, include_extras=True).items()
}
# The keywords of every command. `main` fills it.
keywords: set[str] = set()


def with_flags(text: str) -> str:
    """The library names an option by its keyword, in backticks."""
    return re.sub(r"`(\w+)`", lambda found: _flag(found[1]) if found[1] in keywords else found[0], text)


def _flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


class _DeclaredType(click.ParamType):
    def __init__(self, parse: Callable[[str], Any]) -> None:
        self.name = "value"
        self._parse = parse

    def convert(self, value: Any, parameter: click.Parameter | None, context: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError:
            self.fail(f"{value!r} is not a valid number", parameter, context)


def encoder_options(*names: str) -> Callable[[Command], Command]:
    """Flags for these of the library's `Options`, or for all."""

    def add_flags(command: Command) -> Command:
        for name in reversed(names or list(_DECLARATIONS)):
            option = _DECLARATIONS[name]
            command = click.option(
                _flag(name),
                type=_DeclaredType(option.from_text),
                metavar=option.placeholder,
                default=option.default,
                show_default=option.default is not None,
                help=re.sub(r"`(\w+)`", lambda found: _flag(found[1]), option.help),
            )(command)
        return command

    return add_flags


threads = encoder_options("threads")
variable = encoder_options("variable")


def printable(text: str) -> str:
    """File names and tags must not be able to steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def complain(message: str) -> None:
    click.echo(f"nfz: error: {printable(with_flags(nfcodec.redact(message)))}", err=True)


def present(data: Any, lines: list[str], as_json: bool, quiet: bool = False) -> None:
    if as_json:
        click.echo(json.dumps(data, indent=2))
    elif not quiet:
        click.echo("\n".join(printable(with_flags(line)) for line in lines))


@contextmanager
def _notices(quiet: bool) -> Iterator[None]:
    """Show, once, that the library is compiling its kernels."""
    logger = logging.getLogger("nfcodec.compile")
    handler = logging.StreamHandler()

    def first_only(record: logging.LogRecord) -> bool:
        logger.setLevel(logging.WARNING)
        return not quiet

    handler.addFilter(first_only)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[str, int, int], None]]:
    """A bar for each stage, on a terminal only. Text after a colon is the stage's running figure."""
    bar: Any = None

    def update(stage: str, done: int, total: int) -> None:
        nonlocal bar
        if quiet or not sys.stderr.isatty():
            return
        from tqdm import tqdm

        name, _, figure = stage.partition(": ")
        if bar is not None and (name != bar.desc or done < bar.n):
            bar = bar.close()
        if bar is None:
            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
            bar = tqdm(desc=name, total=total, leave=False, delay=0.2, bar_format=layout)
        bar.set_postfix_str(figure, refresh=False)
        bar.update(done - bar.n)

    with _notices(quiet):
        try:
            yield update
        finally:
            if bar is not None:
                bar.close()
