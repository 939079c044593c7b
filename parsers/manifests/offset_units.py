"""Works out what a manifest's offsets count, and which 16-bit float a blob holds."""

import statistics
import struct
from collections.abc import Sequence
from itertools import pairwise

from parsers.layout import alignment

# The middle half of Gaussian weights spans 1.9 octaves. F16 read as BF16 spans eight times as many.
_WIDEST_BF16_SPREAD = 5


def best_fit(offsets: Sequence[int], readings: Sequence[Sequence[int]]) -> int | None:
    """Each reading gives every tensor's length. Which one fits the steps between the offsets, if any fits half?"""
    order = sorted(range(len(offsets)), key=offsets.__getitem__)
    steps = [(first, offsets[second] - offsets[first]) for first, second in pairwise(order) if readings[0][first]]
    padding = alignment(offsets)

    def fit(lengths: Sequence[int]) -> tuple[int, int]:
        slack = [spare for first, step in steps if 0 <= (spare := step - lengths[first]) < padding]
        return len(slack), -sum(slack)

    best = max(range(len(readings)), key=lambda number: fit(readings[number]))
    return best if steps and 2 * fit(readings[best])[0] >= len(steps) else None


def float16_kind(sample: bytes) -> str | None:
    """F16 or BF16, from a sample of weights. None if it is nearly all zeros."""
    halves = struct.unpack(f"<{len(sample) // 2}H", sample[: len(sample) // 2 * 2])
    exponents = [half >> 7 & 0xFF for half in halves if half & 0x7FFF]
    if len(exponents) < 16:
        return None
    low, middle, high = statistics.quantiles(exponents, n=4)
    plausible = 127 - 20 < middle < 127 + 8
    return "BF16" if plausible and high - low <= _WIDEST_BF16_SPREAD else "F16"
