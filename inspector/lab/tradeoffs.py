"""The schemes that no other beats on both error and cost."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from quantkernels.results import SchemeResult


class Point(NamedTuple):
    result: SchemeResult
    cost: float
    error: float
    is_best: bool


def by_size(results: Sequence[SchemeResult]) -> list[Point]:
    return _points(results, lambda result: result.bpw)


def by_latency(results: Sequence[SchemeResult], batch: int) -> list[Point]:
    """Of the first timed scheme's device. Another may have fallen back to the CPU."""
    timed = [own for own in results if own.latency]
    results = [own for own in timed if own.device == timed[0].device]
    return _points(results, lambda result: next((own.ms for own in result.latency if own.batch == batch), None))


def _points(results: Sequence[SchemeResult], cost_of: Callable[[SchemeResult], float | None]) -> list[Point]:
    """By output error, which also counts what a scheme does to the activations. The cheapest comes first."""
    costed = [(cost, own.output_error, own) for own in results if (cost := cost_of(own)) and own.output_error]
    points, least = [], float("inf")
    for cost, error, result in sorted(costed, key=lambda entry: entry[:2]):
        points.append(Point(result, cost, error, error < least))
        least = min(least, error)
    return points
