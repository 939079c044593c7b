"""Which kernel takes a batch, and the tilings that Triton's autotuner chooses among. It keeps its choices on disk."""

from functools import cache
from typing import Any, NamedTuple

import triton

from quantkernels import machine
from quantkernels.backends.gpu import matmul

_MOST_FOR_SPLITS = 64


class Tiling(NamedTuple):
    rows: int
    tokens: int
    warps: int
    stages: int


class Plan(NamedTuple):
    kernel: Any
    tilings: tuple[Tiling, ...]
    splits: bool


_FEW = (Tiling(64, 16, 4, 3), Tiling(128, 16, 8, 3), Tiling(64, 32, 4, 3), Tiling(64, 16, 4, 5))
_MANY = (Tiling(128, 64, 8, 2), Tiling(64, 64, 4, 3), Tiling(128, 128, 8, 2))
_MANY_GATHERING = (Tiling(128, 128, 8, 1), Tiling(64, 128, 8, 1), Tiling(64, 64, 8, 1))

ONE = Plan(
    matmul.one_token, (Tiling(64, 1, 4, 1), Tiling(32, 1, 2, 1), Tiling(128, 1, 8, 1), Tiling(32, 1, 4, 1)), True
)
FEW, MANY = Plan(matmul.few_tokens, _FEW, True), Plan(matmul.many_tokens, _MANY, False)
FEW_INTEGERS, MANY_INTEGERS = Plan(matmul.integer_tokens, _FEW, True), Plan(matmul.integer_tokens, _MANY, False)


def plan_for(tokens: int, *, integers: bool) -> Plan:
    if tokens > _MOST_FOR_SPLITS:
        return MANY_INTEGERS if integers else MANY
    return FEW_INTEGERS if integers else FEW if tokens > 1 else ONE


@cache
def tuned(plan: Plan, *, gathers: bool) -> Any:
    """The interpreter has no time worth measuring, so it gets the first tiling.

    Prefetching the words that a trellis `gathers` would take more registers than there are, and so would the
    usual tilings for many tokens.
    """
    offered = _MANY_GATHERING if gathers and plan is MANY else plan.tilings
    tilings = dict.fromkeys(own._replace(stages=1) if gathers else own for own in offered)
    configs = [triton.Config({"ROWS": own.rows, "TOKENS": own.tokens}, own.warps, own.stages) for own in tilings]
    key = ["tokens", "columns", "height", "format_number"]
    return triton.autotune(configs[:1] if machine.interprets_triton() else configs, key, cache_results=True)(
        plan.kernel
    )
