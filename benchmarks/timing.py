"""Stopwatches."""

import time


def timed(call, repeats=1):
    """The last result, and the best time."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def race(calls, rounds):
    """The best time of each named call. They take turns, so that a busy moment does not fall on one alone."""
    times = [{name: timed(call)[1] for name, call in calls.items()} for _ in range(rounds)]
    return {name: min(one[name] for one in times) for name in calls}
