"""Packed codes × activations, each in one launch: without tensor cores, with float16 ones, and with int8 ones.

All loads in the loops are pipelined, scales included. The weights are the tensor cores' first operand, which may come
from registers, so a few tokens waste little, and a whole chunk is one `tl.dot`.
"""

import triton
import triton.language as tl

from quantkernels.backends.gpu.decode import INTEGER_UNIT, dequantize, scale_or_offset, signed_bytes
from quantkernels.backends.gpu.inputs import to_integers, token_grid


@triton.jit
def gemv(
    inputs: tl.tensor,
    weights: tl.tuple,
    outputs: tl.tensor,
    columns: int,
    FORMAT: tl.constexpr,
    INLINE_PTX: tl.constexpr,
    ROWS: tl.constexpr,
    CHUNKS: tl.constexpr,
    STAGES: tl.constexpr,
    ACTIVATION_BITS: tl.constexpr,
    CLIPPED: tl.constexpr,
) -> None:
    """One token for each program. A thread takes a chunk of a row at a time, so the split is within the program.

    Products are float16, two to an instruction, and each eight of them are added to a float32 sum. With
    ACTIVATION_BITS, the program rounds the token itself.
    """
    token, first_row = inputs + tl.program_id(1) * columns, tl.program_id(0) * ROWS
    threads, chunks = tl.arange(0, CHUNKS * ROWS), tl.cdiv(columns, 128)
    if ACTIVATION_BITS:
        grid = token_grid(token, columns, ACTIVATION_BITS, CLIPPED)
    total = tl.zeros((CHUNKS, ROWS, 8), tl.float32)
    for first in tl.range(0, chunks, CHUNKS, num_stages=STAGES):
        k = (first + tl.arange(0, CHUNKS))[:, None] * 128 + tl.arange(0, 128)[None, :]
        x = tl.load(token + k, mask=k < columns, other=0.0)
        if ACTIVATION_BITS:
            # The sum over one element keeps Triton from repeating the rounding in the thread of every row.
            x = tl.sum(tl.reshape(to_integers(x, grid).to(tl.float16), (CHUNKS, 128, 1)), axis=2)
        chunk = tl.minimum(first + threads // ROWS, chunks - 1)  # past the end, x is zero
        w = dequantize(weights, first_row + threads % ROWS, chunk, FORMAT, INLINE_PTX)
        products = tl.reshape(w, (CHUNKS, ROWS, 128)) * x[:, None, :]
        sums = tl.sum(tl.reshape(products, (CHUNKS, ROWS, 2, 8, 8)), axis=3)
        total += tl.sum(sums.to(tl.float32), axis=2)
    results = tl.sum(tl.sum(total, axis=2), axis=0) / weights.gain
    if ACTIVATION_BITS:
        results *= grid[0]
    tl.store(outputs + tl.program_id(1).to(tl.int64) * weights.height + first_row + tl.arange(0, ROWS), results)


@triton.jit(do_not_specialize=["tokens"])
def gemm(
    inputs: tl.tensor,
    weights: tl.tuple,
    outputs: tl.tuple,
    tokens: int,
    columns: int,
    FORMAT: tl.constexpr,
    INLINE_PTX: tl.constexpr,
    ROWS: tl.constexpr,
    TOKENS: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """float16 × float16, summed in float32."""
    rows, batch, first, last = _tile(tokens, columns, ROWS, TOKENS)
    starts = inputs + tl.minimum(batch, tokens - 1)[None, :] * columns  # past the last token, it is read again
    total = tl.zeros((ROWS, TOKENS), tl.float32)
    for chunk in tl.range(first, last, num_stages=STAGES):
        k = chunk * 128 + tl.arange(0, 128)[:, None]
        x = tl.load(starts + k, mask=k < columns, other=0.0)
        total = tl.dot(dequantize(weights, rows, chunk, FORMAT, INLINE_PTX), x, total)
    _finish(outputs, total / weights.gain, rows, batch, tokens, weights.height)


@triton.jit(do_not_specialize=["tokens"])
def int8_gemm(
    inputs: tl.tuple,
    weights: tl.tuple,
    outputs: tl.tuple,
    tokens: int,
    columns: int,
    FORMAT: tl.constexpr,
    ROWS: tl.constexpr,
    TOKENS: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """int8 × int8, summed in int32, for weights with one scale a row. `inputs` are what `round_tokens` wrote."""
    integers, token_steps, token_sums = inputs
    rows, batch, first, last = _tile(tokens, columns, ROWS, TOKENS)
    starts = integers + tl.minimum(batch, tokens - 1)[None, :] * (tl.cdiv(columns, 128) * 128)
    total = tl.zeros((ROWS, TOKENS), tl.int32)
    for chunk in tl.range(first, last, num_stages=STAGES):
        x = tl.load(starts + chunk * 128 + tl.arange(0, 128)[:, None])
        total = tl.dot(signed_bytes(weights, rows, chunk, FORMAT), x, total, out_dtype=tl.int32)
    steps = tl.load(token_steps + batch, mask=batch < tokens, other=0.0)[None, :]
    sums = tl.load(token_sums + batch, mask=(batch < tokens) & (tl.program_id(1) == 0), other=0.0)[None, :]
    ZERO: tl.constexpr = FORMAT.zero - 128 if FORMAT.low_bits == 8 else FORMAT.zero
    scales = scale_or_offset(weights, rows, 0, 0, 0, FORMAT).to(tl.float32) * INTEGER_UNIT
    results = (total.to(tl.float32) * steps - ZERO * sums) * scales[:, None]
    if FORMAT.spans[2]:
        results += scale_or_offset(weights, rows, 0, 0, 2, FORMAT)[:, None] * sums
    _finish(outputs, results / weights.gain, rows, batch, tokens, weights.height)


@triton.jit
def _tile(tokens: int, columns: int, ROWS: tl.constexpr, TOKENS: tl.constexpr) -> tl.tuple:
    """A program's rows, its tokens, and its range of chunks. Programs that share weights run next to each other."""
    token_tiles, chunks = tl.cdiv(tokens, TOKENS), tl.cdiv(columns, 128)
    rows = tl.program_id(0) // token_tiles * ROWS + tl.arange(0, ROWS)
    batch = tl.program_id(0) % token_tiles * TOKENS + tl.arange(0, TOKENS)
    split, splits = tl.program_id(1), tl.num_programs(1)
    return rows, batch, split * chunks // splits, (split + 1) * chunks // splits


@triton.jit
def _finish(
    outputs: tl.tuple, total: tl.tensor, rows: tl.tensor, batch: tl.tensor, tokens: tl.tensor, height: int
) -> None:
    """Every split stores its sums, and the last of a tile to arrive adds them up into the first split's place.

    Unlike atomic adds, that needs no zeroing launch, and gives the same result on every run. The tile's counter is left
    at zero for the next launch.
    """
    sums, arrivals = outputs
    splits, stride = tl.num_programs(1), tokens.to(tl.int64) * height
    places, mask = sums + batch[None, :].to(tl.int64) * height + rows[:, None], batch[None, :] < tokens
    tl.store(places + tl.program_id(1) * stride, total, mask=mask)
    if splits > 1:
        tl.debug_barrier()  # one thread counts for all, so all must have stored
        if tl.atomic_add(arrivals + tl.program_id(0), 1, sem="acq_rel") == splits - 1:
            result = tl.zeros_like(total)
            for split in tl.range(splits, loop_unroll_factor=4 if total.shape[1] <= 16 else 1):
                result += tl.load(places + split * stride, mask=mask, other=0.0, cache_modifier=".cg")
            tl.store(places, result, mask=mask)
            tl.store(arrivals + tl.program_id(0), 0)
