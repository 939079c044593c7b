"""Decodes the quantized tensors of MLC and TensorFlow.js."""

import numpy as np

from parsers.catalogue import Tensor
from parsers.decoding.stored import Decoder, Stored, plain


def tfjs(tensor: Tensor) -> Decoder:
    """weight = code × scale + min, with one scale and min for the tensor."""
    codes, scheme = plain(tensor), tensor.scheme or {}
    return lambda stored, start, stop: codes(stored, start, stop) * scheme["scale"] + scheme["min"]


def mlc(tensor: Tensor) -> Decoder:
    """A 32-bit word holds as many whole codes as fit, the first in its lowest bits. weight = scale × (code − m)."""
    words, scales = tensor.parts
    bits, group = int(tensor.bits or 0), (tensor.scheme or {})["group_size"]
    per_word, middle = 32 // bits, 2 ** (bits - 1) - 1

    def centred(packed: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return ((packed >> (positions % per_word * bits)) & (2**bits - 1)).astype(np.float32) - middle

    def along_rows(stored: Stored, start: int, stop: int) -> np.ndarray:
        inputs = np.arange(tensor.stored_width)
        packed = stored.raw(words, start, stop).view("<u4")[:, inputs // per_word]
        return centred(packed, inputs.astype(np.uint32)) * stored.values(scales, start, stop)[:, inputs // group]

    def along_columns(stored: Stored, start: int, stop: int) -> np.ndarray:
        inputs = np.arange(start, stop)
        word_rows, groups = inputs // per_word, inputs // group
        packed = stored.raw(words, word_rows[0], word_rows[-1] + 1).view("<u4")[word_rows - word_rows[0]]
        factors = stored.values(scales, groups[0], groups[-1] + 1)[groups - groups[0]]
        return centred(packed, inputs.astype(np.uint32)[:, None]) * factors

    return along_columns if tensor.storage and tensor.storage.transposed else along_rows
