"""What happens to activations before a matmul: block Hadamard transforms, and rounding to integers."""

import triton
import triton.language as tl


@triton.jit
def rotate(
    inputs: tl.tensor,
    factors: tl.tensor,
    order: tl.tensor,
    outputs: tl.tensor,
    columns: int,
    PASSES: tl.constexpr,
    SIZE: tl.constexpr,
) -> None:
    """One `Stage` with blocks of 2^PASSES, on SIZE columns of a token.

    Each pass takes the neighbours' sums to the front and their differences to the back. After the last, a block's
    values lie a whole number of blocks apart.
    """
    k, line = tl.program_id(1) * SIZE + tl.arange(0, SIZE), tl.program_id(0) * columns
    x = tl.load(inputs + line + tl.load(order + k, mask=k < columns, other=0)).to(tl.float32)
    x *= tl.load(factors + k, mask=k < columns, other=0.0)
    for _ in tl.static_range(PASSES):
        even, odd = tl.split(tl.reshape(x, (SIZE // 2, 2)))
        x = tl.reshape(tl.trans(tl.join(even + odd, even - odd)), (SIZE,))
    x = tl.reshape(tl.trans(tl.reshape(x, (1 << PASSES, SIZE >> PASSES))), (SIZE,))
    tl.store(outputs + line + k, x, mask=k < columns)


@triton.jit
def rint(x: tl.tensor) -> tl.tensor:
    """To the nearest integer, ties to even. At 1.5 × 2²³ a float32 has no fraction left."""
    return x + 12582912.0 - 12582912.0


@triton.jit
def round_tokens(
    inputs: tl.tensor,
    integers: tl.tensor,
    steps: tl.tensor,
    sums: tl.tensor,
    columns: int,
    BITS: tl.constexpr,
    CLIPPED: tl.constexpr,
    SIZE: tl.constexpr,
) -> None:
    """As `Rounding` does for whole tokens. `sums` gets the sum of a token's values after the rounding."""
    token = tl.program_id(0)
    lows, highs = tl.zeros((SIZE,), tl.float32), tl.zeros((SIZE,), tl.float32)
    for start in range(0, columns, SIZE):
        k = start + tl.arange(0, SIZE)
        x = tl.load(inputs + token * columns + k, mask=k < columns, other=0.0).to(tl.float32)
        lows, highs = tl.minimum(lows, x), tl.maximum(highs, x)
    low, high = tl.min(lows), tl.max(highs)
    TOP: tl.constexpr = (1 << BITS) - 1.0 if CLIPPED > 0 else (1 << BITS - 1) - 1.0
    step = tl.div_rn((high - low) * CLIPPED if CLIPPED > 0 else tl.maximum(high, -low), TOP)
    divisor = tl.where(step > 0, step, 1.0)
    least = rint(tl.div_rn(low * CLIPPED, divisor)) if CLIPPED > 0 else -TOP
    most = least + TOP if CLIPPED > 0 else TOP
    totals = tl.zeros((SIZE,), tl.float32)
    for start in range(0, columns, SIZE):
        k = start + tl.arange(0, SIZE)
        x = tl.load(inputs + token * columns + k, mask=k < columns, other=0.0).to(tl.float32)
        rounded = tl.minimum(tl.maximum(rint(tl.div_rn(x, divisor)), least), most)
        tl.store(integers + token * columns + k, rounded.to(tl.int8), mask=k < columns)
        totals += rounded
    tl.store(steps + token, step)
    tl.store(sums + token, step * tl.sum(totals))
