"""Finds the step at which a size or an error lands just under its target."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

Outcome = TypeVar("Outcome")
WINDOW = 0.02  # How far under the target a result may be.
LONGEST_JUMP = math.log(64)


class Trial(NamedTuple):
    log_step: float
    excess: float  # log(measure / aim)


def land(
    attempt: Callable[[float], tuple[float, Outcome]],
    target: float,
    step: float,
    limits: tuple[float, float],
    slope: float,
    tries: int,
    window: float = WINDOW,
) -> tuple[float, Outcome]:
    """`attempt(step)` gives a measure and an outcome; `slope` is the measure's against the step, in logarithms.

    Returns the largest measure found that is at most `target`, or else the smallest, with its outcome.
    """
    aim, best, last = target * (1 - window / 2), None, None
    bracket: dict[bool, Trial] = {}
    for number in range(4 * tries):
        step = min(max(step, limits[0]), limits[1])
        log_step, (measure, outcome) = math.log(step), attempt(step)
        if best is None or (measure > target, abs(measure - target)) < (best[0] > target, abs(best[0] - target)):
            best = measure, outcome
        if target * (1 - window) <= measure <= target or (number >= tries and best[0] <= target):
            break
        trial = bracket[measure > target] = Trial(log_step, math.log(max(measure / aim, 1e-9)))
        if last and abs(trial.log_step - last.log_step) > 0.02:
            observed = (trial.excess - last.excess) / (trial.log_step - last.log_step)
            slope = observed if observed / slope > 0.25 else slope / 4
        last, jump = trial, min(max(-trial.excess / slope, -LONGEST_JUMP), LONGEST_JUMP)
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
    return best
