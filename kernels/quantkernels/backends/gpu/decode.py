"""Device functions that turn one slice of weights, as `layout` has it, into values in registers.

A `tile` is (the layout's arrays, a program's row numbers, the padded count of all rows).
"""

import triton
import triton.language as tl

from quantkernels import trellis

_HASH = tl.constexpr(trellis.HASH)
_HASH_SHIFT = tl.constexpr(32 - trellis.TABLE_BITS)


@triton.jit
def _words(tile: tl.tuple, PLANE: tl.constexpr, stretch: int, FORMAT: tl.constexpr) -> tl.tensor:
    """Every slice of a stretch asks for the same ones, and the compiler loads them once."""
    arrays, rows, height = tile
    return tl.load(
        arrays[PLANE] + (stretch * height + rows)[:, None] * FORMAT.slice + tl.arange(0, FORMAT.slice)[None, :]
    )


@triton.jit
def codes(tile: tl.tuple, stretch: int, SLICE: tl.constexpr, FORMAT: tl.constexpr) -> tl.tensor:
    """int32 [rows, columns of the slice]."""
    low = _words(tile, 0, stretch, FORMAT) >> SLICE * FORMAT.low_bits
    found = low.to(tl.int32) & (1 << FORMAT.low_bits) - 1
    if FORMAT.high_bits:
        high = _words(tile, 1, stretch, FORMAT) >> SLICE * FORMAT.high_bits
        found |= (high.to(tl.int32) & (1 << FORMAT.high_bits) - 1) << FORMAT.low_bits
    return found


@triton.jit
def signed_bytes(tile: tl.tuple, stretch: int, SLICE: tl.constexpr, FORMAT: tl.constexpr) -> tl.tensor:
    """The codes, less 128 if they have eight bits."""
    if FORMAT.kind == "bytes":
        found = _words(tile, 0, 8 * stretch + SLICE, FORMAT)
    else:
        found = codes(tile, stretch, SLICE, FORMAT).to(tl.int8)
    return found


@triton.jit
def values(tile: tl.tuple, stretch: int, SLICE: tl.constexpr, FORMAT: tl.constexpr) -> tl.tensor:
    """What the codes stand for, before scale and offset: float32 [rows, columns of the slice]."""
    if FORMAT.kind == "trellis":
        found = _trellis_values(tile, stretch, SLICE, FORMAT)
    elif FORMAT.kind == "levels":
        found = tl.load(tile[0][2] + codes(tile, stretch, SLICE, FORMAT))
    elif FORMAT.kind == "fp8":
        found = _from_e4m3(codes(tile, stretch, SLICE, FORMAT))
    elif FORMAT.high_bits:
        found = _in_place(tile, codes(tile, stretch, SLICE, FORMAT), 0, 8, FORMAT.zero)
    else:
        FIRST: tl.constexpr = SLICE * FORMAT.low_bits
        half = (_words(tile, 0, stretch, FORMAT) >> FIRST // 16 * 16).to(tl.int32)
        found = _in_place(tile, half, FIRST % 16, FORMAT.low_bits, FORMAT.zero)
    return found


@triton.jit
def _in_place(
    tile: tl.tuple, words: tl.tensor, FIRST: tl.constexpr, BITS: tl.constexpr, ZERO: tl.constexpr
) -> tl.tensor:
    """Under the exponent of 2^(23 − FIRST), bit FIRST of a float is worth 1. That spares a shift and a conversion."""
    exponent = tl.load(tile[0][2] + tl.full((1, 1), FIRST, tl.int32))  # as a constant, it would cost an instruction
    biased = words & (1 << BITS) - 1 << FIRST | exponent
    return biased.to(tl.float32, bitcast=True) - ((1 << 23 - FIRST) + ZERO)


@triton.jit
def _from_e4m3(stored: tl.tensor) -> tl.tensor:
    """It is float16 with one exponent bit less, and a bias that is 8 smaller. Cards before Ada have no type for it."""
    return (((stored & 128) + stored) << 7).to(tl.int16).to(tl.float16, bitcast=True).to(tl.float32) * 256


@triton.jit
def _trellis_values(tile: tl.tuple, stretch: int, SLICE: tl.constexpr, FORMAT: tl.constexpr) -> tl.tensor:
    arrays, rows, height = tile
    EVEN_WORDS: tl.constexpr = 8 * FORMAT.low_bits + 1
    PAIR_WORDS: tl.constexpr = EVEN_WORDS + 8 * FORMAT.high_bits + 1
    STEP_BITS: tl.constexpr = FORMAT.high_bits if SLICE % 2 else FORMAT.low_bits
    tiles = (stretch * (height // 16) + rows // 16) * 4 * PAIR_WORDS + (
        SLICE // 2 * PAIR_WORDS + SLICE % 2 * EVEN_WORDS
    )
    bits = ((rows % 16)[:, None] + 16 * tl.arange(0, 8)[None, :]) * STEP_BITS
    at = arrays[0] + tiles[:, None] + bits // 16
    windows = tl.load(at).to(tl.int32) & 0xFFFF | tl.load(at + 1).to(tl.int32) << 16
    states = (windows >> bits % 16 & (1 << FORMAT.state_bits) - 1).to(tl.uint32)
    pairs = tl.load(arrays[2] + (states * _HASH >> _HASH_SHIFT).to(tl.int32))
    halves = tl.join(pairs.to(tl.int16), (pairs >> 16).to(tl.int16))
    return tl.reshape(halves, (rows.shape[0], 16)).to(tl.float16, bitcast=True).to(tl.float32)


@triton.jit
def product(tile: tl.tuple, FIRST: tl.constexpr, stretch: int, SLICE: tl.constexpr, FORMAT: tl.constexpr) -> tl.tensor:
    """The rows' scales for a slice if FIRST is 0, and their offsets if it is 2: float32 [rows, 1]."""
    found = _factor(tile, FIRST, stretch, SLICE, FORMAT)
    if FORMAT.spans[FIRST + 1]:
        found *= _factor(tile, FIRST + 1, stretch, SLICE, FORMAT)
    return found[:, None]


@triton.jit
def _factor(tile: tl.tuple, NUMBER: tl.constexpr, stretch: int, SLICE: tl.constexpr, FORMAT: tl.constexpr) -> tl.tensor:
    arrays, rows, height = tile
    SPAN: tl.constexpr = FORMAT.spans[NUMBER]
    span = stretch * (8 * FORMAT.slice) // SPAN + SLICE * FORMAT.slice // SPAN
    stored = tl.load(arrays[3 + NUMBER] + span * height + rows)
    if FORMAT.codings[NUMBER] == "e8m0":
        found = (stored.to(tl.int32) << 23).to(tl.float32, bitcast=True)
    elif FORMAT.codings[NUMBER] == "e4m3":
        found = _from_e4m3(stored.to(tl.int32))
    else:
        found = stored.to(tl.float32)
    return found
