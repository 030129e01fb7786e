"""Timing on a machine whose speed drifts: short turns, taken alternately, and medians."""

import itertools
import math
import os
import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

# Runs so many calls, after one that is not timed, and returns the seconds per call.
Turn = Callable[[int], float]

LEAST_PAIRS = 9
TURN_SECONDS = 0.05
# Several scheduler ticks, since a running thread's CPU time is brought up to date at a tick.
IDLE_SECONDS = 0.02
IDLE_ATTEMPTS = 250
CORES = os.sched_getaffinity(0)


class Paired(NamedTuple):
    our_seconds: float
    peer_seconds: float
    # Ours over the peer's, pair by pair.
    ratios: list[float]

    @property
    def ratio(self) -> float:
        return median(self.ratios)


def share_cores(threads: int) -> None:
    """Puts this thread, and the programs that it starts, on one core if they have one thread.

    Each core of a shared machine has neighbours of its own, and so a speed of its own.
    """
    os.sched_setaffinity(0, {max(CORES)} if threads == 1 else CORES)


def turn_of(call: Callable[[], object]) -> Turn:
    def turn(calls: int) -> float:
        call()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) / calls

    return turn


def timed_calls(call: Callable[[], object], calls: int) -> list[float]:
    """The seconds of each, after one that is not timed."""
    ends = [(call(), time.perf_counter())[1] for _ in range(calls + 1)]
    return [end - start for start, end in itertools.pairwise(ends)]


def wait_until_idle() -> None:
    """Waits until no thread of this process uses the CPU.

    OpenMP's and ONNX Runtime's workers spin for a while after their last job, on the cores that
    our turn needs. Forbidding that would slow the peer in its own turn, so we sit it out.
    """
    for _ in range(IDLE_ATTEMPTS):
        before = time.process_time()
        time.sleep(IDLE_SECONDS)
        if time.process_time() - before < IDLE_SECONDS / 10:
            return
    raise SystemExit("the peer's threads never go to sleep; is OMP_WAIT_POLICY set to ACTIVE?")


def paired(ours: Turn, peer: Turn, pairs: int = LEAST_PAIRS) -> Paired:
    def take(turn: Turn, calls: int) -> float:
        wait_until_idle()
        return turn(calls)

    our_calls, peer_calls = (math.ceil(TURN_SECONDS / take(turn, 1)) for turn in (ours, peer))
    times = [(take(ours, our_calls), take(peer, peer_calls)) for _ in range(pairs)]
    our_times, peer_times = zip(*times, strict=True)
    return Paired(median(our_times), median(peer_times), [a / b for a, b in times])
