"""The map: one heat map of layers by roles for each tower."""

from collections.abc import Callable
from typing import Any

import plotly.graph_objects as go

from inspector.grid import Cell, Grid, Tower
from parsers.catalogue import MAIN_TOWER, Tensor, Totals
from parsers.wording import counted, listed
from views import phrases
from views.colouring import Colouring
from views.figures.cells import cells, outline, writing
from views.figures.style import axis, figure, label

_TITLE_PIXELS, _TICK_PIXELS = 26, 24
_LEAST_PIXELS = 90  # Plotly drops a hover label that is taller than the figure
_NARROWEST_PIXELS, _LETTER_PIXELS = 500, 6.5  # of the cells together in a window of 1280; of a cell's text
_LEAST_COLUMNS = 6  # keeps the cells of a shallow model from becoming bars


def layer_map(grid: Grid, colouring: Colouring, selected: Tensor | None, number: Callable[[Tensor], int]) -> go.Figure:
    """A click on a cell reports the `number` of its leading tensor."""
    rows = sum(len(tower.rows) for tower in grid.towers)
    row_pixels = 28 if rows <= 12 else 23 if rows <= 24 else 18
    titled = [tower.name for tower in grid.towers] != [MAIN_TOWER]
    above = _TITLE_PIXELS if titled else 2
    height = max(_LEAST_PIXELS, rows * row_pixels + len(grid.towers) * (above + _TICK_PIXELS))
    width = max(_LEAST_COLUMNS, *(len(tower.columns) for tower in grid.towers))
    text = _fitting_text(grid, colouring, width)

    traces: list[Any] = []
    layout: dict[str, Any] = {"annotations": [], "shapes": []}
    top = 0
    for position, tower in enumerate(grid.towers, start=1):
        suffix = str(position) if position > 1 else ""
        x, y = f"x{suffix}", f"y{suffix}"
        top += above
        bottom = top + len(tower.rows) * row_pixels
        drawn = _traces(tower, colouring, number, width) + ([_writing(tower, colouring, text)] if text else [])
        traces += [trace.update(xaxis=x, yaxis=y) for trace in drawn]
        layout[f"xaxis{suffix}"] = _layer_axis(tower, width, anchor=y)
        layout[f"yaxis{suffix}"] = _role_axis(tower, anchor=x, domain=[1 - bottom / height, 1 - top / height])
        if titled:
            layout["annotations"].append(_title(tower, y))
        layout["shapes"] += [line for cell in tower.cells_of(selected) for line in outline(cell.column, cell.row, x, y)]
        top = bottom + _TICK_PIXELS
    return figure(traces, height, margin={"l": 4, "r": 4, "t": 0, "b": 0}, **layout)


def _traces(tower: Tower, colouring: Colouring, number: Callable[[Tensor], int], width: int) -> list[Any]:
    def by_cell(value: Callable[[Cell], Any]) -> list[list[Any]]:
        values: list[list[Any]] = [[None] * len(tower.columns) for _ in tower.rows]
        for cell in tower.cells:
            values[cell.row][cell.column] = value(cell)
        return values

    heat_map = cells(
        by_cell(lambda cell: colouring.colour(cell.lead, cell.share.totals)),
        by_cell(lambda cell: _hover(cell, tower)),
        by_cell(lambda cell: number(cell.lead)),
        gap=2 if width <= 64 else 1 if width <= 128 else 0,
    )
    mixed = [cell for cell in tower.cells if cell.mixed]
    dots = go.Scatter(
        x=[cell.column for cell in mixed],
        y=[cell.row for cell in mixed],
        mode="markers",
        marker={"size": 5, "color": "white", "line": {"color": "#1e293b", "width": 1}},
        hoverinfo="skip",
    )
    return [heat_map, dots] if mixed else [heat_map]


def _fitting_text(grid: Grid, colouring: Colouring, width: int) -> Callable[[Tensor, Totals], str] | None:
    for text in colouring.texts:
        longest = max((len(text(cell.lead, cell.share.totals)) for cell in grid.cells if _is_written(cell)), default=0)
        if width * (longest * _LETTER_PIXELS + 2) <= _NARROWEST_PIXELS:
            return text
    return None


def _is_written(cell: Cell) -> bool:
    """Floats are what was left alone, and stay quiet."""
    return not cell.mixed and cell.lead.is_quantized


def _writing(tower: Tower, colouring: Colouring, text: Callable[[Tensor, Totals], str]) -> go.Scatter:
    written = [(cell, cell.share.totals) for cell in tower.cells if _is_written(cell)]
    return writing(
        [
            (cell.column, cell.row, text(cell.lead, totals), colouring.colour(cell.lead, totals))
            for cell, totals in written
        ],
        size=10,
    )


def _hover(cell: Cell, tower: Tower) -> str:
    amounts = phrases.amounts(cell.share.totals)
    types = label(listed(list(cell.share.by_type), 4))
    if len(cell.tensors) == 1:
        return f"<b>{label(cell.lead.name)}</b><br>{types} · {amounts}<br>{phrases.shape(cell.lead.shape)}"
    place = f"{label(cell.share.label)}, layer {_layers(tower.columns[cell.column])}"
    return f"<b>{place}</b><br>{counted(len(cell.tensors), 'tensor')}: {types}<br>{amounts}"


def _layers(span: range) -> str:
    return str(span.start) if len(span) == 1 else f"{span.start}–{span[-1]}"


def _layer_axis(tower: Tower, width: int, anchor: str) -> dict[str, Any]:
    step = next(step for step in (1, 2, 4, 5, 10, 20) if width / step <= 18)
    ticks = list(range(0, len(tower.columns), step))
    labels = [str(tower.columns[tick].start) for tick in ticks]
    span = [-0.6, width - 0.4]
    return axis(
        anchor=anchor, range=span, tickvals=ticks, ticktext=labels, tickangle=0, showgrid=False, automargin=False
    )


def _role_axis(tower: Tower, anchor: str, domain: list[float]) -> dict[str, Any]:
    count = len(tower.rows)
    labels = [label(row, 30) for row in tower.rows]
    ticks: dict[str, Any] = {"tickvals": list(range(count)), "ticktext": labels}
    return axis(anchor=anchor, domain=domain, range=[count - 0.45, -0.55], showgrid=False, automargin="left", **ticks)


def _title(tower: Tower, y: str) -> dict[str, Any]:
    amounts = phrases.amounts(tower.totals)
    position = {"xref": "paper", "x": 0, "xanchor": "left", "yref": f"{y} domain", "y": 1, "yanchor": "bottom"}
    stem = f" · {label(tower.stem, 44)}" if tower.stem and not tower.stem.startswith(tower.name) else ""
    return {"text": f"<b>{label(tower.name, 40)}</b>{stem} · {amounts}", "showarrow": False, **position}
