"""Decodes rows of a ggml type to float32. The `gguf` package does the block formats that it knows."""

import numpy as np

from parsers.catalogue import Tensor
from parsers.decoding.elements import Blocks, not_decoded
from parsers.decoding.stored import Decoder, blockwise
from parsers.gguf.types import BY_NAME, MAINLINE, GgmlType

_PLAIN = {"F16": "f2", "F32": "f4", "F64": "f8", "I8": "i1", "I16": "i2", "I32": "i4", "I64": "i8"}

# Where a block has 16-bit fields, which a big-endian file stores swapped. Every other field is bytes.
_HALF_FIELDS = {
    **dict.fromkeys(("BF16", "Q1_0", "Q2_0", "Q4_0", "Q5_0", "Q8_0", "IQ4_NL"), (0,)),
    **dict.fromkeys(("Q4_1", "Q5_1", "Q8_1", "Q4_K", "Q5_K", "IQ4_XS"), (0, 2)),
    **dict.fromkeys(("MXFP4", "NVFP4"), ()),
    "Q2_K": (80, 82),
    "Q3_K": (108,),
    "Q6_K": (208,),
    "TQ1_0": (52,),
    "TQ2_0": (64,),
}


def _decode_q1_0(blocks: np.ndarray) -> np.ndarray:
    """18 bytes hold 128 weights: [scale: f16][128 signs, lowest bit first]. A set bit is +scale."""
    signs = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little").astype(np.float32) * 2 - 1
    return signs * blocks[:, :2].view("<f2")


def _decode_q2_0(blocks: np.ndarray) -> np.ndarray:
    """18 bytes hold 64 weights: [scale: f16][64 codes of 2 bits, lowest first]. weight = scale × (code − 1)."""
    codes = (blocks[:, 2:, None] >> np.array([0, 2, 4, 6], np.uint8)) & 3
    return (codes.reshape(len(blocks), -1).astype(np.float32) - 1) * blocks[:, :2].view("<f2")


def _decode_q8_1(blocks: np.ndarray) -> np.ndarray:
    """36 bytes hold 32 weights: [scale: f16][sum: f16][32 codes: i8]."""
    return blocks[:, 4:].view(np.int8) * blocks[:, :2].view("<f2").astype(np.float32)


def _decode_q8_k(blocks: np.ndarray) -> np.ndarray:
    """292 bytes hold 256 weights: [scale: f32][256 codes: i8][16 sums: i16]."""
    return blocks[:, 4:260].view(np.int8) * blocks[:, :4].view("<f4")


_OWN_DECODERS = {"Q1_0": _decode_q1_0, "Q2_0": _decode_q2_0, "Q8_1": _decode_q8_1, "Q8_K": _decode_q8_k}


def decoder(tensor: Tensor) -> Decoder:
    return blockwise(tensor, _blocks(tensor))


def _blocks(tensor: Tensor) -> Blocks:
    kind = BY_NAME.get(tensor.type)
    if kind is None or kind not in MAINLINE:
        raise not_decoded(tensor.name, tensor.type)
    big_endian = tensor.storage is not None and tensor.storage.big_endian
    if kind.name in _PLAIN:
        dtype = (">" if big_endian else "<") + _PLAIN[kind.name]
        return Blocks(1, kind.block_bytes, lambda data: np.frombuffer(data, dtype).astype(np.float32))
    if big_endian and kind.name not in _HALF_FIELDS:
        raise not_decoded(tensor.name, f"big-endian {kind.name}")
    swapped = _HALF_FIELDS[kind.name] if big_endian else ()
    return Blocks(kind.block, kind.block_bytes, lambda data: _decode_blocks(data, kind, swapped, tensor))


def _decode_blocks(data: bytes, kind: GgmlType, swapped: tuple[int, ...], tensor: Tensor) -> np.ndarray:
    import gguf

    blocks = np.frombuffer(bytearray(data), np.uint8).reshape(-1, kind.block_bytes)
    for start in swapped:
        blocks[:, [start, start + 1]] = blocks[:, [start + 1, start]]
    if own := _OWN_DECODERS.get(kind.name):
        return own(blocks)
    # The package loops over groups of 16 rows, so hand it long rows rather than single blocks.
    whole = len(blocks) - len(blocks) % (per_row := 4096 // kind.block)
    pieces = [blocks[:whole].reshape(-1, per_row * kind.block_bytes), blocks[whole:].reshape(1, -1)]
    try:
        known = gguf.GGMLQuantizationType[kind.name]
        return np.concatenate([gguf.dequantize(piece, known).ravel() for piece in pieces if piece.size])
    except (KeyError, NotImplementedError):
        raise not_decoded(tensor.name, kind.name) from None
