"""Trellis codes: a string of bits in which every overlapping window names a pair of weights.

A tile is 16 × 16 weights and 128 steps. Step 16·j + r is the pair of columns j of row r, so that neighbouring steps
fill the lanes of a vector. With k bits a step, its *state* is the window of L bits from bit k·step on, lowest first,
and the last windows wrap round to the tile's start. A hash of the state picks the pair from a fixed table.

A row of tiles alternates between two widths of step, which makes rates of a quarter bit.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from quantkernels.codes import Factor

SIDE, STEPS = 16, 128
TABLE_BITS = 12  # 16 KB, which stays in a level-1 cache
HASH = 0x9E3779B1
DEVIATION = 30  # of the table's entries, which are signed bytes


class Trellis(NamedTuple):
    step_bits: int
    state_bits: int

    @property
    def tile_bytes(self) -> int:
        return STEPS * self.step_bits // 8

    @property
    def overlaps(self) -> int:
        """How many values the bits can have that neighbouring states share."""
        return 1 << self.state_bits - self.step_bits

    def pack(self, states: np.ndarray) -> np.ndarray:
        """[tiles, STEPS] states, each of which overlaps the next, to [tiles, bytes]."""
        bits = states.astype(np.uint16)[..., None] >> np.arange(self.step_bits, dtype=np.uint16) & 1
        return np.packbits(bits.reshape(len(states), -1), axis=1, bitorder="little")

    def states(self, tiles: np.ndarray) -> np.ndarray:
        first, shifts = np.divmod(np.arange(STEPS, dtype=np.uint32) * self.step_bits, 16)
        words = with_wrap(tiles).view("<u2").astype(np.uint32)
        return (words[:, first] | words[:, first + 1] << 16) >> shifts & (1 << self.state_bits) - 1


@dataclass(frozen=True)
class TrellisCodes:
    """weight = its row's scale × its entry of the table."""

    tiles: tuple[np.ndarray, np.ndarray]  # the even and the odd ones of a strip: uint8 [strips, columns / 32, bytes]
    trellises: tuple[Trellis, Trellis]
    scales: tuple[Factor]
    offsets: tuple[()] = ()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.scales[0].stored), 2 * SIDE * self.tiles[0].shape[1]

    def dequantize(self) -> np.ndarray:
        halves = [
            codebook(trellis.state_bits).view(np.int16)[:, 0][trellis.states(own.reshape(-1, own.shape[2]))]
            for own, trellis in zip(self.tiles, self.trellises, strict=True)
        ]
        rows, columns = self.shape
        pairs = np.stack(halves, axis=1).reshape(-1, columns // 2, SIDE).transpose(0, 2, 1)
        return np.ascontiguousarray(pairs).view(np.int8).reshape(-1, columns)[:rows] * self.scales[0].floats()

    def side_by_side(self) -> np.ndarray:
        """As kernels read it: [strips, bytes], in the order of the columns, and every tile `with_wrap`."""
        return np.concatenate([with_wrap(own) for own in self.tiles], axis=2).reshape(len(self.tiles[0]), -1)


def with_wrap(tiles: np.ndarray) -> np.ndarray:
    """Each followed by its first two bytes, so that no window has to wrap."""
    return np.concatenate([tiles, tiles[..., :2]], axis=-1)


def in_steps(strips: np.ndarray) -> np.ndarray:
    """[16·n, columns] to [n, columns / 32, even or odd, STEPS, 2]."""
    columns = strips.shape[1]
    return strips.reshape(-1, SIDE, columns // 2, 2).transpose(0, 2, 1, 3).reshape(-1, columns // 32, 2, STEPS, 2)


@cache
def table() -> np.ndarray:
    """int8 [entries, 2]: a sunflower spiral, which covers a two-dimensional Gaussian evenly without any training."""
    numbers = np.arange(1 << TABLE_BITS)
    radii = np.sqrt(-2 * np.log1p(-(numbers + 0.5) / len(numbers)))
    angles = numbers * np.pi * (3 - np.sqrt(5))
    return np.rint(DEVIATION * radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])).astype(np.int8)


@cache
def codebook(state_bits: int) -> np.ndarray:
    """The pair of every state."""
    states = np.arange(1 << state_bits, dtype=np.uint32)
    return table()[states * np.uint32(HASH) >> 32 - TABLE_BITS]
