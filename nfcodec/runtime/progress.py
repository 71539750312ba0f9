"""How long jobs tell their caller how far they are."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Result = TypeVar("Result")
# Called with a stage's name, the work done and the work in all.
Progress = Callable[[str, int, int], object]


def no_progress(stage: str, done: int, total: int) -> None:
    pass


def reported(results: Iterable[Result], stage: str, total: int, progress: Progress) -> Iterator[Result]:
    for done, result in enumerate(results, 1):
        progress(stage, done, total)
        yield result
