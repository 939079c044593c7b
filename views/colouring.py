"""The four ways to colour the map, each with its legend."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from inspector.grid import Grid
from inspector.summary import grouped
from parsers.catalogue import Catalogue, Tensor, Totals
from parsers.wording import byte_size
from views import palette

MODES = {"type": "Type", "bits": "Bits", "bpw": "BPW", "bytes": "Bytes"}

_MOST_SWATCHES = 12


class Swatch(NamedTuple):
    label: str
    colour: str


@dataclass(frozen=True)
class Colouring:
    colour: Callable[[Tensor, Totals], str]  # of a cell, from its leading tensor and its totals
    legend: list[Swatch]


def type_colours(catalogue: Catalogue) -> dict[str, str]:
    """Narrowest first. Among types of one width, the one with the most bytes gets the pure colour."""
    types = grouped(catalogue.tensors, lambda tensor: tensor.type).values()
    ordered = sorted(types, key=lambda same: (same[0].bits or 99, -sum(tensor.bytes or 0 for tensor in same)))
    return palette.of_kinds((same[0].type, same[0].bits) for same in ordered)


def colouring(mode: str, grid: Grid, by_type: dict[str, str]) -> Colouring:
    if mode == "type":
        return Colouring(lambda lead, _: by_type[lead.type], [Swatch(*entry) for entry in by_type.items()][:40])
    drawn = [(cell.lead, cell.share.totals) for tower in grid.towers for cell in tower.cells]
    drawn += [(tensor, Totals.of([tensor])) for tensor in grid.outside[:100]]
    if mode == "bytes":
        return _by_size(drawn)

    def width(lead: Tensor, totals: Totals) -> float | None:
        return lead.bits if mode == "bits" else totals.bpw and round(totals.bpw, 2)

    widths = {width(*entry) for entry in drawn}
    known = sorted(value for value in widths if value is not None)
    if len(known) > _MOST_SWATCHES:
        known = [known[step * (len(known) - 1) // (_MOST_SWATCHES - 1)] for step in range(_MOST_SWATCHES)]
    legend = [Swatch(f"{value:g}{'-bit' if mode == 'bits' else ''}", palette.of_bits(value)) for value in known]
    return Colouring(lambda lead, totals: palette.of_bits(width(lead, totals)), legend + _unknown(None in widths))


def _by_size(drawn: list[tuple[Tensor, Totals]]) -> Colouring:
    """The scale spans the layers' matrices. Norms and embeddings would stretch it until those all looked alike."""
    known = [(lead, totals.bytes) for lead, totals in drawn if totals.bytes]
    sizes = [size for lead, size in known if lead.layer is not None and not lead.is_vector]
    sizes = sizes or [size for _, size in known] or [1]
    low, high = min(sizes), max(sizes)
    marks = sorted({round(low * (high / low) ** (step / 4)) for step in range(5)})
    signs = {high: "≥ ", low: "≤ "} if high > low else {}
    legend = [Swatch(signs.get(mark, "") + byte_size(mark), palette.of_size(mark, low, high)) for mark in marks]
    return Colouring(
        lambda _, totals: palette.UNKNOWN if totals.bytes is None else palette.of_size(totals.bytes, low, high),
        legend + _unknown(any(totals.bytes is None for _, totals in drawn)),
    )


def _unknown(needed: bool) -> list[Swatch]:
    return [Swatch("unknown", palette.UNKNOWN)] if needed else []
