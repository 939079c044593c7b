"""The map: one heat map of layers by roles for each tower."""

from collections.abc import Callable
from typing import Any

import plotly.graph_objects as go

from inspector.grid import Cell, Grid, Tower
from parsers.catalogue import MAIN_TOWER, Tensor
from parsers.wording import counted, listed
from views import palette, phrases
from views.colouring import Colouring
from views.figures.style import axis, figure, label

_TITLE_PIXELS, _TICK_PIXELS = 26, 24
_LEAST_PIXELS = 90  # Plotly drops a hover label that is taller than the figure
_LEAST_COLUMNS = 6  # keeps the cells of a shallow model from becoming bars


def layer_map(grid: Grid, colouring: Colouring, selected: Tensor | None, number: Callable[[Tensor], int]) -> go.Figure:
    """A click on a cell reports the `number` of its leading tensor."""
    rows = sum(len(tower.rows) for tower in grid.towers)
    row_pixels = 28 if rows <= 12 else 23 if rows <= 24 else 18
    titled = [tower.name for tower in grid.towers] != [MAIN_TOWER]
    above = _TITLE_PIXELS if titled else 2
    height = max(_LEAST_PIXELS, rows * row_pixels + len(grid.towers) * (above + _TICK_PIXELS))
    width = max(_LEAST_COLUMNS, *(len(tower.columns) for tower in grid.towers))
    found = grid.find(selected) if selected else None

    traces: list[Any] = []
    layout: dict[str, Any] = {"annotations": [], "shapes": []}
    top = 0
    for position, tower in enumerate(grid.towers, start=1):
        suffix = str(position) if position > 1 else ""
        x, y = f"x{suffix}", f"y{suffix}"
        top += above
        bottom = top + len(tower.rows) * row_pixels
        traces += [trace.update(xaxis=x, yaxis=y) for trace in _traces(tower, colouring, number, width)]
        layout[f"xaxis{suffix}"] = _layer_axis(tower, width, anchor=y)
        layout[f"yaxis{suffix}"] = _role_axis(tower, anchor=x, domain=[1 - bottom / height, 1 - top / height])
        if titled:
            layout["annotations"].append(_title(tower, y))
        if found and found[0] is tower:
            layout["shapes"].append(_outline(found[1], x, y))
        top = bottom + _TICK_PIXELS
    return figure(traces, height, margin={"l": 4, "r": 4, "t": 0, "b": 0}, **layout)


def _traces(tower: Tower, colouring: Colouring, number: Callable[[Tensor], int], width: int) -> list[Any]:
    """Colours are chosen in Python and listed as a stepped scale, so every mode draws the same way."""

    def by_cell(value: Callable[[Cell], Any]) -> list[list[Any]]:
        values: list[list[Any]] = [[None] * len(tower.columns) for _ in tower.rows]
        for cell in tower.cells:
            values[cell.row][cell.column] = value(cell)
        return values

    steps: dict[str, int] = {}
    z = by_cell(lambda cell: steps.setdefault(colouring.colour(cell.lead, cell.share.totals), len(steps)))
    gap = 2 if width <= 64 else 1 if width <= 128 else 0
    heat_map = go.Heatmap(
        z=z,
        x=[edge - 0.5 for edge in range(len(tower.columns) + 1)],
        y=[edge - 0.5 for edge in range(len(tower.rows) + 1)],
        zmin=-0.5,
        zmax=len(steps) - 0.5,
        colorscale=[((step + edge) / len(steps), colour) for colour, step in steps.items() for edge in (0, 1)],
        showscale=False,
        xgap=gap,
        ygap=2,
        text=by_cell(lambda cell: _hover(cell, tower)),
        customdata=by_cell(lambda cell: number(cell.lead)),
        hovertemplate="%{text}<extra></extra>",
        hoverongaps=False,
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


def _hover(cell: Cell, tower: Tower) -> str:
    amounts = phrases.amounts(cell.share.totals)
    types = label(listed(list(cell.share.bytes_by_type), 4))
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
    return {"text": f"<b>{label(tower.name, 60)}</b> · {amounts}", "showarrow": False, **position}


def _outline(cell: Cell, x: str, y: str) -> dict[str, Any]:
    corners = {"x0": cell.column - 0.5, "x1": cell.column + 0.5, "y0": cell.row - 0.5, "y1": cell.row + 0.5}
    return {"type": "rect", "xref": x, "yref": y, "line": {"color": palette.SELECTION, "width": 2.5}, **corners}
