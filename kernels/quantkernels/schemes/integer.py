"""Round-to-nearest integers, with a float16 scale for each group of a row.

A stored row is [scales: f16][offsets: f16, if asymmetric][codes: a bitstream], so a group of g weights costs
bits + 16/g per weight, or bits + 32/g with an offset. A row that g does not divide ends in a shorter group.
"""

import numpy as np

from quantkernels import bitstream
from quantkernels.codes import GroupedCodes, in_groups
from quantkernels.schemes.scheme import PackedWeight, Scheme, halves_at, reciprocal


class IntegerGroups(Scheme):
    """Symmetric codes span ±max|w| in 2^bits − 1 steps, as GPTQ's do. Asymmetric ones span min to max."""

    def __init__(self, bits: int, group: int | None, *, asymmetric: bool = False) -> None:
        self.name = f"int{bits}-{f'g{group}' if group else 'row'}{'-asym' if asymmetric else ''}"
        self.bits = bits
        self._group = group
        self._asymmetric = asymmetric
        self._zero = 0 if asymmetric else 2 ** (bits - 1)

    def _pack_rows(self, weights: np.ndarray) -> np.ndarray:
        rows, columns = weights.shape
        groups = in_groups(weights, self._group or columns)
        steps = 2**self.bits - 1
        low, high = groups.min(axis=2), groups.max(axis=2)
        if self._asymmetric:
            fields = [self._to_half(high / steps - low / steps), self._to_half(low)]
            groups = groups - fields[1][..., None].astype(np.float32)
        else:
            fields = [self._to_half(np.maximum(high, -low) / (steps / 2))]
        # Rounding against the stored scale, not the ideal one, keeps float16's own error out of the weights.
        codes = np.rint(groups * reciprocal(fields[0])[..., None]) + self._zero
        codes = codes.clip(0, steps).astype(np.uint8).reshape(rows, -1)[:, :columns]
        return np.concatenate([*(field.view(np.uint8) for field in fields), bitstream.pack(codes, self.bits)], axis=1)

    def unpack(self, packed: PackedWeight) -> GroupedCodes:
        group = self._group or packed.columns
        groups = -(-packed.columns // group)
        start = 2 * groups * (2 if self._asymmetric else 1)
        fields = halves_at(packed.data[:, :start])
        return GroupedCodes(
            codes=bitstream.unpack(packed.data[:, start:], self.bits, packed.columns),
            scales=fields[:, :groups],
            offsets=fields[:, groups:] if self._asymmetric else None,
            zero=self._zero,
            bits=self.bits,
            group=group,
        )


SCHEMES = (
    *(
        IntegerGroups(bits, group, asymmetric=asymmetric)
        for bits in (2, 3, 4, 8)
        for group in (32, 64, 128)
        for asymmetric in (False, True)
    ),
    IntegerGroups(8, None),
)
