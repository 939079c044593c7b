"""The tiling that a card starts from, for a shape and a batch size, and the others that are worth timing.

Batch sizes fall into four buckets, each with its own compiled kernel. The number of splits is only a grid size, so
trying another compiles nothing.
"""

from typing import NamedTuple

from quantkernels.backends.gpu.card import Card
from quantkernels.backends.gpu.layout import CHUNK, Format

MOST_SPLIT_TILES = 4096

_GEMV_THREADS = 128
_SHARED_BYTES_FOR_LARGE_TILES, _SPARE_SHARED_BYTES = 160 << 10, 8 << 10
_PROGRAMS_PER_MULTIPROCESSOR = 3
_MOST_SPLITS, _MOST_STAGES = 16, 4
_LEAST_CHUNKS = 4  # for a split, or its pipeline never fills


class Problem(NamedTuple):
    form: Format
    height: int  # the padded number of rows
    columns: int
    tokens: int


class Tiling(NamedTuple):
    rows: int
    tokens: int  # 1 is the gemv, without tensor cores
    warps: int
    stages: int  # of the pipeline of loads
    splits: int  # of the columns: among a gemv's threads, and otherwise among programs
    inline_ptx: bool


def default(card: Card, problem: Problem, *, inline_ptx: bool = False) -> Tiling:
    """Enough programs to fill the card, with as many loads in flight as its shared memory takes."""
    if problem.tokens == 1 or not card.has_tensor_cores:
        wanted = _PROGRAMS_PER_MULTIPROCESSOR * card.multiprocessors
        rows = next((rows for rows in (64, 32, 16) if problem.height // rows * problem.tokens >= wanted), 8)
        return _tiling(card, problem, rows, 1, inline_ptx)
    if problem.tokens <= 32:
        return _tiling(card, problem, 128, 16, inline_ptx)
    decoding_needs_many_registers = problem.form.kind in ("trellis", "table") and not inline_ptx
    if problem.tokens <= 64 or card.shared_bytes < _SHARED_BYTES_FOR_LARGE_TILES or decoding_needs_many_registers:
        return _tiling(card, problem, 128, 64, inline_ptx)
    return _tiling(card, problem, 128, 128, inline_ptx)


def candidates(card: Card, problem: Problem, *, may_compile: bool) -> list[Tiling]:
    """Without `may_compile`, they all share one compiled kernel."""
    inline_ptx = problem.form.kind == "table" and card.is_nvidia
    first = default(card, problem, inline_ptx=inline_ptx)
    tilings = [first]
    if may_compile:
        other_rows = (first.rows // 2, first.rows * 2) if first.tokens == 1 else (first.rows // 2,)
        tilings += [_tiling(card, problem, rows, first.tokens, inline_ptx) for rows in other_rows if rows >= 8]
        tilings.append(default(card, problem))
    if first.tokens > 1:
        tilings = [
            tiling._replace(splits=_fitting_splits(problem, tiling, splits))
            for tiling in tilings
            for splits in (tiling.splits, tiling.splits // 2, tiling.splits * 2)
        ]
    return list(dict.fromkeys(tilings))


def tiles(problem: Problem, tiling: Tiling) -> int:
    return problem.height // tiling.rows * -(-problem.tokens // tiling.tokens)


def _tiling(card: Card, problem: Problem, rows: int, tokens: int, inline_ptx: bool) -> Tiling:
    programs = _PROGRAMS_PER_MULTIPROCESSOR if tokens <= 16 else 1
    if tokens == 1:
        tiling = Tiling(rows, 1, _GEMV_THREADS // 32, 1, _GEMV_THREADS // rows, inline_ptx)
        stage_bytes = _GEMV_THREADS * problem.form.chunk_bytes + tiling.splits * 2 * CHUNK
    else:
        tiling = Tiling(rows, tokens, rows // 16, 1, 1, inline_ptx)
        splits = programs * card.multiprocessors // tiles(problem, tiling)
        tiling = tiling._replace(splits=_fitting_splits(problem, tiling, splits))
        stage_bytes = rows * problem.form.chunk_bytes + tokens * 2 * CHUNK
    if problem.form.kind == "table" and not inline_ptx:  # a pipeline would copy every entry that is looked up
        return tiling
    # As many buffers as let the programs fit a multiprocessor together. Only wgmma needs one for its last stage.
    buffers = max(1, (card.shared_bytes - _SPARE_SHARED_BYTES) // (programs * stage_bytes))
    stages = buffers if card.has_wgmma and tokens > 1 else buffers + 1
    return tiling._replace(stages=min(max(2, stages), _MOST_STAGES) if card.is_nvidia else 2)


def _fitting_splits(problem: Problem, tiling: Tiling, wanted: int) -> int:
    if tiles(problem, tiling) > MOST_SPLIT_TILES:
        return 1
    return max(1, min(wanted, _MOST_SPLITS, problem.columns // (_LEAST_CHUNKS * CHUNK)))
