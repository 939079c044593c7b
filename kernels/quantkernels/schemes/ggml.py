"""ggml's block formats, byte for byte as llama.cpp writes them without an importance matrix."""

from abc import abstractmethod

import numpy as np

from quantkernels.codes import GroupedCodes
from quantkernels.errors import SchemeError
from quantkernels.schemes.scheme import PackedWeight, Scheme, halves_at, reciprocal

_BLOCK = 32


class _ScaledBlocks(Scheme):
    """A row is a run of blocks, each [scale: f16][32 codes]."""

    def _pack_rows(self, weights: np.ndarray) -> np.ndarray:
        rows, columns = weights.shape
        if columns % _BLOCK:
            raise SchemeError(
                f"{self.name} stores whole blocks of {_BLOCK}, and rows of {columns} do not divide by that. "
                f"int{self.bits}-g{_BLOCK} is the nearest scheme that fits."
            )
        blocks = weights.reshape(-1, _BLOCK)
        scales = self._scales(blocks)[:, None]
        stored = self._to_half(scales).view(np.uint8)
        return np.hstack([stored, self._encode(blocks * reciprocal(scales))]).reshape(rows, -1)

    def unpack(self, packed: PackedWeight) -> GroupedCodes:
        rows = len(packed.data)
        blocks = packed.data.reshape(rows, packed.columns // _BLOCK, -1)
        return GroupedCodes(
            codes=self._decode(blocks[..., 2:]).reshape(rows, -1),
            scales=halves_at(blocks[..., :2])[..., 0],
            offsets=None,
            zero=2 ** (self.bits - 1),
            bits=self.bits,
            group=_BLOCK,
        )

    @abstractmethod
    def _scales(self, blocks: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _encode(self, scaled: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _decode(self, stored: np.ndarray) -> np.ndarray: ...


class Q4_0(_ScaledBlocks):
    """18 bytes hold 32 weights. Byte j has weight j in its low nibble and weight j + 16 in its high one.

    weight = scale × (code − 8). The scale takes the sign that puts the largest weight on −8, the longer side.
    """

    name, bits = "Q4_0", 4

    def _scales(self, blocks: np.ndarray) -> np.ndarray:
        return blocks[np.arange(len(blocks)), np.abs(blocks).argmax(axis=1)] / -8

    def _encode(self, scaled: np.ndarray) -> np.ndarray:
        codes = np.minimum(scaled + 8.5, 15).astype(np.uint8)
        return codes[:, :16] | codes[:, 16:] << 4

    def _decode(self, stored: np.ndarray) -> np.ndarray:
        return np.concatenate([stored & 15, stored >> 4], axis=-1)


class Q8_0(_ScaledBlocks):
    """34 bytes hold 32 weights, as signed bytes. weight = scale × code, and halves round away from zero."""

    name, bits = "Q8_0", 8

    def _scales(self, blocks: np.ndarray) -> np.ndarray:
        return np.abs(blocks).max(axis=1) / 127

    def _encode(self, scaled: np.ndarray) -> np.ndarray:
        whole = np.trunc(scaled)
        return (whole + np.trunc(2 * (scaled - whole))).astype(np.int8).view(np.uint8)

    def _decode(self, stored: np.ndarray) -> np.ndarray:
        return stored ^ 128


SCHEMES = (Q4_0(), Q8_0())
