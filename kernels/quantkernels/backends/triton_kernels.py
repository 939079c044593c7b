"""Packed codes × float16 activations on a GPU. Codes stay packed until they are in registers.

Codes fill 32-bit words along the input axis, lowest bits first, and the output axis is contiguous:
`words[k × BITS // 32, n]`. Three-bit codes are a two-bit plane and a one-bit plane, so that none crosses a word.
Scales and offsets are `[groups, n]`. The weights are padded to whole tiles, so their loads need no mask.

The grid's last axis splits the input axis, which fills the card when there are few output tiles. Each split writes
its own slice of the output: unlike atomic adds, that gives the same result on every run.
"""

import triton
import triton.language as tl


@triton.jit
def _plane(
    words: tl.tensor, start: int, n: tl.tensor, width: int, BITS: tl.constexpr, BLOCK_K: tl.constexpr
) -> tl.tensor:
    """[BLOCK_K, len(n)] codes from column `start` on. Each word is loaded once."""
    PER_WORD: tl.constexpr = 32 // BITS
    rows = start // PER_WORD + tl.arange(0, BLOCK_K // PER_WORD)
    packed = tl.load(words + rows[:, None] * width + n[None, :])
    codes = (packed[:, None, :] >> (BITS * tl.arange(0, PER_WORD))[None, :, None]) & ((1 << BITS) - 1)
    return tl.reshape(codes, (BLOCK_K, n.shape[0]))


@triton.jit
def _weights(
    low: tl.tensor,
    high: tl.tensor,
    scales: tl.tensor,
    offsets: tl.tensor,
    start: int,
    n: tl.tensor,
    width: int,
    group: int,
    BITS: tl.constexpr,
    ASYMMETRIC: tl.constexpr,
    SPAN: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> tl.tensor:
    """A [BLOCK_K, len(n)] tile of weights in float32. Each SPAN columns of it lie in one group."""
    if BITS == 3:
        codes = _plane(low, start, n, width, 2, BLOCK_K) | (_plane(high, start, n, width, 1, BLOCK_K) << 2)
    else:
        codes = _plane(low, start, n, width, BITS, BLOCK_K)
    # As the low bits of the float 2²³ a code is exact, which saves the slow integer conversion.
    biased = tl.reshape((codes | 0x4B000000).to(tl.float32, bitcast=True), (BLOCK_K // SPAN, SPAN, n.shape[0]))
    at = ((start + SPAN * tl.arange(0, BLOCK_K // SPAN)) // group)[:, None, None] * width + n[None, None, :]
    scale = tl.load(scales + at).to(tl.float32)
    if ASYMMETRIC:
        values = (biased - 8388608.0) * scale + tl.load(offsets + at).to(tl.float32)
    else:
        values = (biased - (8388608.0 + (1 << (BITS - 1)))) * scale
    return tl.reshape(values, (BLOCK_K, n.shape[0]))


@triton.jit
def matmul_kernel(
    activations: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    scales: tl.tensor,
    offsets: tl.tensor,
    outputs: tl.tensor,
    tokens: int,
    columns: int,
    width: int,
    group: int,
    columns_per_split: int,
    BITS: tl.constexpr,
    ASYMMETRIC: tl.constexpr,
    SPAN: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    """One token multiplies and sums in float32. More go through the tensor cores in float16, padded to 16 rows."""
    m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    n = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    split = tl.program_id(2)
    first = split * columns_per_split
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(first, tl.minimum(first + columns_per_split, columns), BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        inside = (m[:, None] < tokens) & (k[None, :] < columns)
        x = tl.load(activations + m[:, None] * columns + k[None, :], mask=inside, other=0.0)
        w = _weights(low, high, scales, offsets, start, n, width, group, BITS, ASYMMETRIC, SPAN, BLOCK_K)
        if BLOCK_M == 1:
            total += tl.sum(tl.reshape(x, (BLOCK_K, 1)).to(tl.float32) * w, axis=0)[None, :]
        else:
            total = tl.dot(x, w.to(tl.float16), total)
    rows = (split * tokens + m[:, None]).to(tl.int64)
    tl.store(outputs + rows * width + n[None, :], total, mask=m[:, None] < tokens)
