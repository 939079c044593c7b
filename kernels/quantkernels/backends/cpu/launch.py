"""What runs on numba's threads: preparing the activations, and calling a generated kernel for each share of rows.

Everything that is compiled here stands in this file, because numba's cache only notices changes to the file itself.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

_CHUNK, _RECORD_WORDS = 32, 12


@intrinsic
def _call(_typing: Any, address: Any, arguments: Any) -> Any:
    def emit(_context: Any, builder: ir.IRBuilder, _signature: Any, values: Sequence[ir.Value]) -> None:
        own = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in own])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), own)

    return types.void(types.int64, types.UniTuple(types.int64, len(arguments))), emit


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"nnan", "nsz"})
def _round_token(values: np.ndarray, bits: int, group: int, clipped: float, records: np.ndarray, slot: int) -> None:
    """As `Rounding` does. `records` is float32 [chunks, tokens, words], and `group` is whole chunks."""
    filled = np.zeros(len(records) * _CHUNK, np.float32)
    for column in range(len(values)):
        filled[column] = values[column]
    chunks, integers, share = filled.reshape(-1, _CHUNK), records.view(np.int8), np.float32(clipped)
    top = np.float32((1 << bits) - 1 if clipped else (1 << bits - 1) - 1)
    for first in range(0, len(chunks), group):
        own = range(first, min(first + group, len(chunks)))
        low = high = np.float32(0)
        for chunk in own:
            for column in range(_CHUNK):
                low, high = min(low, chunks[chunk, column]), max(high, chunks[chunk, column])
        step = ((high - low) * share if clipped else max(high, -low)) / top
        divisor = step if step > 0 else np.float32(1)
        least = np.rint(low * share / divisor) if clipped else -top
        most = least + top if clipped else top
        for chunk in own:
            front = total = np.int32(0)
            for column in range(_CHUNK):
                code = np.int32(min(max(np.rint(chunks[chunk, column] / divisor), least), most))
                integers[chunk, slot, column] = code
                total += code
                front += code * (column < _CHUNK // 2)
            for word, count in enumerate((np.int64(1), np.int64(total), np.int64(front), np.int64(total - front))):
                records[chunk, slot, _CHUNK // 4 + word] = step * np.float32(count)


@njit(cache=True, nogil=True, parallel=True)
def round_tokens(activations: np.ndarray, panel: int, bits: int, group: int, clipped: float) -> np.ndarray:
    """The records of `matmul`: [panels, chunks, tokens of a panel, words]."""
    tokens, columns = activations.shape
    records = np.empty((-(-tokens // panel), -(-columns // _CHUNK), panel, _RECORD_WORDS), np.float32)
    if tokens == 1:  # not worth waking the other threads
        _round_token(activations[0], bits, group // _CHUNK, clipped, records[0], 0)
    else:
        for number in prange(len(records) * panel):
            token = np.int64(number)
            values = activations[min(token, tokens - 1)]
            _round_token(values, bits, group // _CHUNK, clipped, records[token // panel], token % panel)
    return records


@njit(cache=True, nogil=True, parallel=True)
def multiply(
    kernel: int, arrays: np.ndarray, bands: int, records: np.ndarray, outputs: np.ndarray, threads: int
) -> None:
    panels, steps, panel, _ = records.shape
    for part in prange(threads):
        first, last = bands * np.int64(part) // threads, bands * (np.int64(part) + 1) // threads
        for number in range(panels):
            inputs, results = records[number].ctypes.data, outputs[number * panel].ctypes.data
            _call(kernel, (arrays.ctypes.data, first, last, steps, inputs, panel, results, outputs.strides[0]))


@njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})
def _rotate_token(values: np.ndarray, block: int, factors: np.ndarray, order: np.ndarray, rotated: np.ndarray) -> None:
    """Each pass takes the neighbours' sums to the front and their differences to the back, over the whole token.

    After the last, a block's values lie a whole number of blocks apart, in the order of the Hadamard matrix's rows.
    """
    columns, half = len(values), len(values) // 2
    now, later = np.empty(columns, np.float32), np.empty(columns, np.float32)
    for column in range(columns):
        now[column] = values[order[column]] * factors[column]
    size = 1
    while size < block:
        front, back = later[:half], later[half:]
        for pair in range(half):
            front[pair], back[pair] = now[2 * pair] + now[2 * pair + 1], now[2 * pair] - now[2 * pair + 1]
        now, later, size = later, now, 2 * size
    spread, blocks = now.reshape(block, -1), rotated.reshape(-1, block)
    for number in range(len(blocks)):
        for inside in range(block):
            blocks[number, inside] = spread[inside, number]


@njit(cache=True, nogil=True, parallel=True)
def rotate(activations: np.ndarray, block: int, factors: np.ndarray, order: np.ndarray) -> np.ndarray:
    """One `Stage`, whose factors already include 1/√block."""
    rotated = np.empty_like(activations)
    if len(activations) == 1:
        _rotate_token(activations[0], block, factors, order, rotated[0])
    else:
        for token in prange(len(activations)):
            _rotate_token(activations[token], block, factors, order, rotated[token])
    return rotated
