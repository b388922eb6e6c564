"""Timing on a shared machine: by CPU time, in turns, and as the least of several rounds."""

import os
import tempfile
import time

import numpy as np

import simstudy


def cpu_seconds():
    """Of this process, and of those in which users' code has run."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def timed(work, *arguments, clock=cpu_seconds):
    started = clock()
    work(*arguments)
    return clock() - started


def quickest(timers, rounds):
    """The least time of each. They take turns, so that a slow spell of the machine hits all."""
    times = [[timer() for timer in timers.values()] for _ in range(rounds)]
    return dict(zip(timers, np.min(times, axis=0), strict=True))


def whole_study(model, n, replicates, *overrides):
    """Drawing, fitting, standard errors, storage and measures."""
    with tempfile.TemporaryDirectory() as out:
        simstudy.run(
            *overrides, model=model, n=n, replicates=replicates, jobs=1, report=False, out=out
        )


def one_more_replicate(model, n, replicates, others, rounds, overrides=()):
    """Its seconds, from a long study less a short one, and the results of the other timers."""
    few = replicates // 10
    timers = {
        "short": lambda: timed(whole_study, model, n, few, *overrides),
        "long": lambda: timed(whole_study, model, n, few + replicates, *overrides),
    }
    whole_study(model, n, 10, *overrides)  # pays for imports and compiling
    seconds = quickest(timers | others, rounds)
    return (seconds.pop("long") - seconds.pop("short")) / replicates, seconds
