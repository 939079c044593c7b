"""The Overview tab: findings, the map, and where the bytes went."""

import gradio as gr

from inspector import summary
from parsers.catalogue import Totals
from views import markup
from views.colouring import MODES, colouring
from views.figures import breakdown
from views.figures.layer_map import layer_map
from views.page.detail import detail_card
from views.page.site import View
from views.page.wiring import Updates, Wiring, heading, html, plot

_OUTSIDE_ROWS, _OUTSIDE_ROWS_WITHOUT_MAP = 6, 30


class OverviewTab:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._findings = html()
        with gr.Row() as self._map_row:
            with gr.Column(scale=1, min_width=480, elem_classes="box"):
                with gr.Row(elem_classes="box-head"):
                    html(heading("Precision by layer and role"))
                    modes = [(label, mode) for mode, label in MODES.items()]
                    self._colour = gr.Radio(
                        modes, value="type", label="Colour by", show_label=False, container=False, elem_id="colour"
                    )
                self._legend = html()
                self._map = plot("map")
                self._outside = html()
            with gr.Column(scale=0, min_width=260, elem_classes="box side"):
                self._detail = html()
        with gr.Row(equal_height=True) as self._breakdown:
            with gr.Column(elem_classes="box"):
                html(heading("Bytes by role"))
                self._roles = plot("roles")
            with gr.Column():
                with gr.Column(elem_classes="box"):
                    html(heading("Bytes by type"))
                    self._types = plot("types")
                with gr.Column(elem_classes="box") as self._depth_panel:
                    html(heading("BPW along the depth"))
                    self._depth = plot("depth")
        self.outputs = [
            *(self._findings, self._colour, self._legend, self._map, self._outside, self._detail),
            *(self._map_row, self._breakdown, self._roles, self._types, self._depth_panel, self._depth),
        ]
        wiring.on(self._colour.input, self._recolour, self.outputs, [self._colour])

    def opened(self, view: View) -> Updates:
        model, catalogue = view.model, view.model.catalogue
        return self.selected(view) | {
            self._findings: markup.render("findings", model=model) if catalogue.findings else "",
            self._colour: view.visit.colour,
            self._map_row: gr.update(visible=bool(catalogue.tensors)),
            self._breakdown: gr.update(visible=bool(catalogue.tensors)),
            self._roles: breakdown.byte_bars(summary.by_role(catalogue), model.type_colours),
            self._types: breakdown.byte_bars(summary.by_type(catalogue), model.type_colours),
            self._depth_panel: gr.update(visible=bool(model.grid.towers)),
            self._depth: breakdown.depth(model.grid),
        }

    def selected(self, view: View) -> Updates:
        model, grid = view.model, view.model.grid
        colours = colouring(view.visit.colour, grid, model.type_colours)
        shown = _OUTSIDE_ROWS if grid.towers else _OUTSIDE_ROWS_WITHOUT_MAP
        mixed = any(cell.mixed for tower in grid.towers for cell in tower.cells)
        drawn = layer_map(grid, colours, view.selected, model.number) if grid.towers else None
        return {
            self._legend: markup.render("legend", legend=colours.legend, mixed=mixed),
            self._map: gr.Plot(drawn, visible=drawn is not None),
            self._outside: markup.render(
                "outside",
                model=model,
                rows=[(tensor, colours.colour(tensor, Totals.of([tensor]))) for tensor in grid.outside[:shown]],
                rest=Totals.of(grid.outside[shown:]),
                tied=model.catalogue.architecture.tied_head and not any(t.role == "output" for t in grid.outside),
                selected=view.selected,
            ),
            self._detail: detail_card(view),
        }

    def _recolour(self, view: View, mode: str) -> Updates:
        view.visit.colour = mode if mode in MODES else "type"
        return self.selected(view) | self._wiring.address(view)
