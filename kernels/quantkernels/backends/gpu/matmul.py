"""Packed codes × activations, with a kernel for one token, for a few, for many, and for integer activations.

The weights are the tensor cores' first operand, which may come from registers, so a few tokens waste little.
A grid's last axis splits the input axis, which fills the card when there are few tiles of outputs. Each split writes
its own slice of the output: unlike atomic adds, that gives the same result on every run.
"""

import triton
import triton.language as tl

from quantkernels.backends.gpu.decode import product, signed_bytes, values


@triton.jit
def one_token(
    inputs: tl.tensor,
    arrays: tl.tuple,
    outputs: tl.tensor,
    tokens: int,
    columns: int,
    height: int,
    stretches: int,
    format_number: int,
    FORMAT: tl.constexpr,
    ROWS: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """Sums in float32 without tensor cores. A group's products are scaled together, and threads meet at the end."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    first, last = _share(stretches, columns, FORMAT)
    tile = arrays, rows, height
    WIDTH: tl.constexpr = FORMAT.slice
    total = tl.zeros((ROWS, WIDTH), tl.float32)
    for stretch in range(first, last):
        group, summed = tl.zeros_like(total), tl.zeros((1, WIDTH), tl.float32)
        for SLICE in tl.static_range(8):
            x = tl.trans(_inputs((inputs, tl.arange(0, 1), 1, columns), stretch, SLICE, FORMAT)).to(tl.float32)
            group += values(tile, stretch, SLICE, FORMAT) * x
            summed += x
            if SLICE == 7 or (SLICE + 1) * WIDTH % FORMAT.spans[0] == 0:
                total += group * product(tile, 0, stretch, SLICE, FORMAT)
                if FORMAT.spans[2]:
                    total += summed * product(tile, 2, stretch, SLICE, FORMAT)
                group, summed = tl.zeros_like(group), tl.zeros_like(summed)
    tl.store(outputs + tl.program_id(2) * height + rows, tl.sum(total, axis=1))


@triton.jit
def few_tokens(
    inputs: tl.tensor,
    arrays: tl.tuple,
    outputs: tl.tensor,
    tokens: int,
    columns: int,
    height: int,
    stretches: int,
    format_number: int,
    FORMAT: tl.constexpr,
    ROWS: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    rows, own = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * TOKENS + tl.arange(0, TOKENS)
    first, last = _share(stretches, columns, FORMAT)
    total = _float_products((inputs, own, tokens, columns), (arrays, rows, height), first, last, FORMAT)
    _store(outputs, total, rows, own, tokens, height)


@triton.jit
def many_tokens(
    inputs: tl.tensor,
    arrays: tl.tuple,
    outputs: tl.tensor,
    tokens: int,
    columns: int,
    height: int,
    stretches: int,
    format_number: int,
    FORMAT: tl.constexpr,
    ROWS: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """Never split. Programs that run together take a square of tiles, so both operands are reused from the cache."""
    down, across = tl.swizzle2d(tl.program_id(1), tl.program_id(0), tl.num_programs(1), tl.num_programs(0), 8)
    rows, own = across * ROWS + tl.arange(0, ROWS), down * TOKENS + tl.arange(0, TOKENS)
    total = _float_products((inputs, own, tokens, columns), (arrays, rows, height), 0, stretches, FORMAT)
    _store(outputs, total, rows, own, tokens, height)


@triton.jit
def integer_tokens(
    inputs: tl.tuple,
    arrays: tl.tuple,
    outputs: tl.tensor,
    tokens: int,
    columns: int,
    height: int,
    stretches: int,
    format_number: int,
    FORMAT: tl.constexpr,
    ROWS: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """int8 × int8, summed in int32 over the whole split. `inputs` are the integers, and each token's step and sum."""
    rows, own = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * TOKENS + tl.arange(0, TOKENS)
    first, last = _share(stretches, columns, FORMAT)
    tile = arrays, rows, height
    total = tl.zeros((ROWS, TOKENS), tl.int32)
    for stretch in range(first, last):
        for SLICE in tl.static_range(8):
            w = signed_bytes(tile, stretch, SLICE, FORMAT)
            x = _inputs((inputs[0], own, tokens, columns), stretch, SLICE, FORMAT)
            total = tl.dot(w, x, total, out_dtype=tl.int32)
    steps = tl.load(inputs[1] + own, mask=own < tokens)[None, :]
    sums = tl.load(inputs[2] + own, mask=(own < tokens) & (first == 0), other=0.0)[None, :]
    ZERO: tl.constexpr = FORMAT.zero - 128 if FORMAT.kind == "bytes" else FORMAT.zero
    results = (total.to(tl.float32) * steps - ZERO * sums) * product(tile, 0, 0, 0, FORMAT)
    if FORMAT.spans[2]:
        results += product(tile, 2, 0, 0, FORMAT) * sums
    _store(outputs, results, rows, own, tokens, height)


@triton.jit
def _share(stretches: int, columns: int, FORMAT: tl.constexpr) -> tl.tuple:
    """The range of stretches that this split takes."""
    first = tl.program_id(2) * stretches
    return first, tl.minimum(first + stretches, tl.cdiv(columns, 8 * FORMAT.slice))


@triton.jit
def _inputs(batch: tl.tuple, stretch: int, SLICE: tl.constexpr, FORMAT: tl.constexpr) -> tl.tensor:
    """[columns of the slice, tokens]. Past the last token, it is read again, which needs no mask."""
    inputs, own, tokens, columns = batch
    k = (8 * stretch + SLICE) * FORMAT.slice + tl.arange(0, FORMAT.slice)[:, None]
    at = inputs + tl.minimum(own, tokens - 1)[None, :] * columns + k
    return tl.load(at, mask=k < columns, other=0) if FORMAT.is_padded else tl.load(at)


@triton.jit
def _float_products(batch: tl.tuple, tile: tl.tuple, first: int, last: int, FORMAT: tl.constexpr) -> tl.tensor:
    total = tl.zeros((tile[1].shape[0], batch[1].shape[0]), tl.float32)
    for stretch in range(first, last):
        for SLICE in tl.static_range(8):
            w = values(tile, stretch, SLICE, FORMAT) * product(tile, 0, stretch, SLICE, FORMAT)
            if FORMAT.spans[2]:
                w += product(tile, 2, stretch, SLICE, FORMAT)
            total = tl.dot(w.to(tl.float16), _inputs(batch, stretch, SLICE, FORMAT), total)
    return total


@triton.jit
def _store(outputs: tl.tensor, total: tl.tensor, rows: tl.tensor, own: tl.tensor, tokens: int, height: int) -> None:
    lines = (tl.program_id(2) * tokens + own[None, :]).to(tl.int64)
    tl.store(outputs + lines * height + rows[:, None], total, mask=own[None, :] < tokens)
