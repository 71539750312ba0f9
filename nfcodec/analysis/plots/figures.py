"""A picture file, checked before the work that fills it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nfcodec.errors import OptionError, import_extra
from nfcodec.io.outputs import staged

SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


@contextmanager
def figure_file(plot: str | os.PathLike[str] | None, inputs: Sequence[Path], overwrite: bool) -> Iterator[Any]:
    """A matplotlib Figure that is saved on success, or None with no `plot`. pyplot's global state is not touched."""
    if plot is None:
        yield None
        return
    if Path(plot).suffix.lower() not in SUFFIXES:
        raise OptionError(f"`plot` must end in one of {', '.join(SUFFIXES)}")
    import_extra("matplotlib", "plot")
    from matplotlib.figure import Figure

    with staged(Path(plot), inputs, overwrite) as path:
        figure = Figure(layout="constrained", dpi=100)
        yield figure
        figure.savefig(path)


def literal(text: str) -> str:
    """Users' text, which matplotlib must not take for mathematics."""
    return "".join(character if character.isprintable() else "?" for character in text).replace("$", r"\$")
