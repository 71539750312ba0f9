"""Finds the step at which a size or an error lands just under its target."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

Outcome = TypeVar("Outcome")
WINDOW = 0.02  # How far under the target a result may be.
LONGEST_JUMP = math.log(64)


class Attempt(NamedTuple):
    log_step: float
    excess: float  # log(measure / goal)


def find_step(
    attempt: Callable[[float], tuple[float, Outcome]],
    target: float,
    step: float,
    limits: tuple[float, float],
    slope: float,
    tries: int,
    window: float = WINDOW,
) -> Outcome:
    """`attempt(step)` gives a measure and an outcome; `slope` is the measure's against the step, in logarithms.

    Returns the outcome of the largest measure found that is at most `target`, or else that of the smallest.
    """
    goal = target * (1 - window / 2)
    best = None
    last = None
    bracket: dict[bool, Attempt] = {}
    for number in range(4 * tries):
        step = min(max(step, limits[0]), limits[1])
        log_step = math.log(step)
        (measure, outcome) = attempt(step)
        if best is None or (measure > target, abs(measure - target)) < (best[0] > target, abs(best[0] - target)):
            best = measure, outcome
        if target * (1 - window) <= measure <= target or (number >= tries and best[0] <= target):
            break
        latest = bracket[measure > target] = Attempt(log_step, math.log(max(measure / goal, 1e-9)))
        if last and abs(latest.log_step - last.log_step) > 0.02:
            observed = (latest.excess - last.excess) / (latest.log_step - last.log_step)
            slope = observed if observed / slope > 0.25 else slope / 4
        last = latest
        jump = min(max(-latest.excess / slope, -LONGEST_JUMP), LONGEST_JUMP)
        if step == limits[jump > 0]:
            break
        log_step += jump
        if len(bracket) == 2:
            low, high = sorted(end.log_step for end in bracket.values())
            # The measure is noisy, so a bracket that has closed on a jump is opened again.
            if high - low < 1e-3:
                del bracket[measure <= target]
            elif not low < log_step < high:
                log_step = (low + high) / 2
        step = math.exp(log_step)
    assert best is not None
    return best[1]
