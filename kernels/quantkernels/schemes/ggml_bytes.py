"""Where ggml's blocks keep their bits. One description serves for writing and for reading.

A block's *fields* are arrays of bytes with a row for each block: `codes`, the float16s `d` and `m`, and `small`, the
groups' integer scales followed by their minima.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

Fields = Mapping[str, np.ndarray]


class Bits(NamedTuple):
    """`width` bits from bit `low` on, of all `length` values of a field.

    Each `run` of bytes holds `run` values in its lowest bits, the next `run` values above those, and so on.
    """

    field: str
    length: int
    width: int = 8
    run: int = 1
    low: int = 0

    @property
    def size(self) -> int:
        return self.length * self.width // 8

    def write(self, values: np.ndarray) -> np.ndarray:
        layers = (values >> self.low & self._mask).reshape(-1, 8 // self.width, self.run)
        data = layers[:, 0].copy()
        for layer in range(1, 8 // self.width):
            data |= layers[:, layer] << layer * self.width
        return data.reshape(len(values), -1)

    def read(self, data: np.ndarray) -> np.ndarray:
        runs = data.reshape(-1, self.run)
        layers = [(runs >> shift & self._mask) << self.low for shift in range(0, 8, self.width)]
        return np.stack(layers, axis=1).reshape(len(data), -1)

    @property
    def _mask(self) -> int:
        return 2**self.width - 1


class SixBitPairs:
    """8 scales and 8 minima in 12 bytes.

    The first four of each have a byte. The last four have a nibble of the last four bytes, and those bytes' top bits.
    """

    field, size = "small", 12

    def write(self, values: np.ndarray) -> np.ndarray:
        scales, late_scales, minima, late_minima = np.hsplit(values, 4)
        nibbles = late_scales & 15 | late_minima << 4
        return np.hstack([scales | late_scales >> 4 << 6, minima | late_minima >> 4 << 6, nibbles])

    def read(self, data: np.ndarray) -> np.ndarray:
        scales, minima, nibbles = np.hsplit(data, 3)
        return np.hstack([scales & 63, nibbles & 15 | scales >> 6 << 4, minima & 63, nibbles >> 4 | minima >> 6 << 4])


_D, _M = Bits("d", 2), Bits("m", 2)
_NIBBLES, _FIFTH_BITS = Bits("codes", 32, 4, run=16), Bits("codes", 32, 1, low=4)
_K_PAIRS, _K_NIBBLES = Bits("codes", 256, 2, run=32), Bits("codes", 256, 4, run=32)

BLOCKS: dict[str, tuple[Bits | SixBitPairs, ...]] = {
    "Q4_0": (_D, _NIBBLES),
    "Q4_1": (_D, _M, _NIBBLES),
    "Q5_0": (_D, _FIFTH_BITS, _NIBBLES),
    "Q5_1": (_D, _M, _FIFTH_BITS, _NIBBLES),
    "Q8_0": (_D, Bits("codes", 32)),
    "IQ4_NL": (_D, _NIBBLES),
    "MXFP4": (Bits("d", 1), _NIBBLES),
    "Q2_K": (Bits("small", 32, 4, run=16), _K_PAIRS, _D, _M),
    "Q3_K": (
        *(Bits("codes", 256, 1, run=32, low=2), _K_PAIRS),
        *(Bits("small", 16, 4, run=8), Bits("small", 16, 2, run=4, low=4), _D),
    ),
    "Q4_K": (_D, _M, SixBitPairs(), _K_NIBBLES),
    "Q5_K": (_D, _M, SixBitPairs(), Bits("codes", 256, 1, run=32, low=4), _K_NIBBLES),
    "Q6_K": (Bits("codes", 256, 4, run=64), Bits("codes", 256, 2, run=32, low=4), Bits("small", 16), _D),
    "IQ4_XS": (_D, Bits("small", 8, 2, low=4), Bits("small", 8, 4), Bits("codes", 256, 4, run=16)),
}


def write(kind: str, fields: Fields, blocks: int) -> np.ndarray:
    return np.hstack([slot.write(fields[slot.field].reshape(blocks, -1).view(np.uint8)) for slot in BLOCKS[kind]])


def read(kind: str, data: np.ndarray) -> Fields:
    """From rows of blocks. Each field has a row for each of those."""
    blocks = data.reshape(-1, sum(slot.size for slot in BLOCKS[kind]))
    fields: dict[str, np.ndarray] = {}
    for slot in BLOCKS[kind]:
        values, blocks = slot.read(blocks[:, : slot.size]).reshape(len(data), -1), blocks[:, slot.size :]
        fields[slot.field] = values | fields[slot.field] if slot.field in fields else values
    return fields
