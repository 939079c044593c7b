"""What every scheme does: a float matrix to packed bytes, and back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from quantkernels.codes import GroupedCodes
from quantkernels.errors import SchemeError

_WEIGHTS_AT_ONCE = 1 << 18  # keeps the temporaries in the processor's cache


@dataclass(frozen=True)
class PackedWeight:
    """A matrix as a scheme stores it. Its size is counted, never worked out from a formula."""

    data: np.ndarray  # uint8 [rows, bytes of a row]
    columns: int

    @property
    def bpw(self) -> float:
        return 8 * self.data.shape[1] / self.columns


class Scheme(ABC):
    name: str
    bits: int

    def quantize(self, weights: np.ndarray) -> PackedWeight:
        rows, columns = weights.shape
        step = max(1, _WEIGHTS_AT_ONCE // columns)
        strips = (np.ascontiguousarray(weights[row : row + step], np.float32) for row in range(0, rows, step))
        return PackedWeight(np.concatenate([self._pack_rows(strip) for strip in strips]), columns)

    @abstractmethod
    def unpack(self, packed: PackedWeight) -> GroupedCodes: ...

    @abstractmethod
    def _pack_rows(self, weights: np.ndarray) -> np.ndarray: ...

    def _to_half(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            halves = values.astype("<f2")
        if not np.isfinite(halves).all():
            raise SchemeError(f"{self.name} keeps its scales in float16, and these weights are too large for that.")
        return halves


def reciprocal(scales: np.ndarray) -> np.ndarray:
    """1 ÷ scale in float32, and 0 where that is not finite, as for a group of zeros."""
    with np.errstate(divide="ignore", over="ignore"):
        inverse = 1 / scales.astype(np.float32)
    return np.where(np.isfinite(inverse), inverse, 0)


def halves_at(data: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(data).view("<f2")
