"""The one form that schemes unpack to and kernels load from."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class GroupedCodes:
    """weight = scale × (code − zero) + offset, with a scale and an offset for each `group` columns of a row.

    The last group of a row may be short.
    """

    codes: np.ndarray  # uint8 [rows, columns]
    scales: np.ndarray  # float16 [rows, groups]
    offsets: np.ndarray | None  # like scales; schemes that have them use no zero
    zero: int
    bits: int
    group: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[0], self.codes.shape[1]

    def dequantize(self) -> np.ndarray:
        groups = in_groups(self.codes, self.group).astype(np.float32)
        groups -= self.zero
        groups *= self.scales[..., None].astype(np.float32)
        if self.offsets is not None:
            groups += self.offsets[..., None].astype(np.float32)
        return groups.reshape(len(groups), -1)[:, : self.shape[1]]


def in_groups(matrix: np.ndarray, group: int) -> np.ndarray:
    """[rows, groups, group]. A short last group repeats its last value, which leaves its range as it is."""
    if missing := -matrix.shape[1] % group:
        matrix = np.pad(matrix, ((0, 0), (0, missing)), mode="edge")
    return matrix.reshape(len(matrix), -1, group)


def padded(matrix: np.ndarray, row_multiple: int, column_multiple: int) -> np.ndarray:
    """Adds zeros below and to the right, up to whole tiles."""
    rows, columns = matrix.shape
    return np.pad(matrix, ((0, -rows % row_multiple), (0, -columns % column_multiple)))
