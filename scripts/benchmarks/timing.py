"""Alternating rounds, so that a machine's drift falls on every contender alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

Times = dict[str, list[float]]
Figure = dict[str, Any]


def alternate(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int,
    calls: int = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> Times:
    """Seconds a call, for each round. With several calls a round, one more warms the caches."""
    times: Times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            if calls > 1:
                call()
            started = clock()
            for _ in range(calls):
                call()
            times[name].append((clock() - started) / calls)
    return times


def ratios(above: list[float], below: list[float]) -> list[float]:
    return [a / b for a, b in zip(above, below, strict=True)]


def fastest(times: Times, but: str) -> str:
    return min(set(times) - {but}, key=lambda name: statistics.median(times[name]))


def figure(name: str, values: list[float], **details: Any) -> Figure:
    """The median over rounds, with the lowest and the highest."""
    spread = {"value": statistics.median(values), "low": min(values), "high": max(values)}
    return {"measure": name, **spread, **details}


def medians(times: Times) -> dict[str, float]:
    return {name: round(statistics.median(values), 4) for name, values in times.items()}
