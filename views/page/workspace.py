"""The open models: the headline and tabs, and the one selection that follows the user through them."""

from functools import partial
from typing import Any

import gradio as gr

from inspector import summary
from parsers import dtypes
from views import headline, markup
from views.page.compare import CompareTab
from views.page.lab import LabTab
from views.page.metadata import MetadataTab
from views.page.overview import OverviewTab
from views.page.shelf import item_at
from views.page.site import SIDES, View, Visit
from views.page.tensors import TensorsTab
from views.page.wiring import Panel, Updates, Wiring, html


class Workspace:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        with gr.Column(visible=False, elem_id="workspace") as self._column:
            self._headline = html()
            with gr.Tabs() as self._tabs:
                with self._tab("Overview"):
                    overview = OverviewTab(wiring)
                with self._tab("Tensors"):
                    tensors = TensorsTab(wiring)
                with gr.Tab("Compare", id="compare") as compare_tab:
                    self._compare = CompareTab(wiring)
                with self._tab("Lab"):
                    self.lab = LabTab(wiring)
                with self._tab("Metadata"):
                    metadata = MetadataTab(wiring)
        self._panels: list[Panel] = [overview, tensors, self._compare, self.lab, metadata]
        # A container comes after its contents: a plot that is being mounted can miss an update.
        self.outputs = [output for panel in self._panels for output in panel.outputs]
        self.outputs += [self._headline, self._tabs, self._column]

        wiring.on(compare_tab.select, self._enter_compare, self._compare.outputs)
        for event in (self.lab.matrix.input, self.lab.matrix.blur):
            wiring.on(event, self._select_named, self.outputs, [self.lab.matrix])
        clicks: dict[str, Any] = {
            "tensor": self._select,
            "pair": self._select_pair,
            "side": self._show_side,
            "lab": self._enter_lab,
        }
        for name, handler in clicks.items():
            wiring.on_click(name, handler, self.outputs)

    def opened(self, view: View) -> Updates:
        updates = self._frame(view)
        for panel in self._panels:
            updates |= panel.opened(view)
        return updates

    def compared(self, view: View) -> Updates:
        """For a change that leaves the model in the other tabs as it is."""
        return self._frame(view) | self._compare.opened(view)

    def _frame(self, view: View) -> Updates:
        visit, catalogue = view.visit, view.model.catalogue
        top = markup.render(
            "headline",
            catalogue=catalogue,
            side=visit.side if view.pairing else None,
            badge=headline.badge(catalogue),
            tiles=headline.tiles(catalogue),
            dtypes=dtypes.CHOICES,
            chosen=dtypes.named(visit.request and visit.request.dtype),
        )
        shown = {self._column: gr.update(visible=True), self._headline: top}
        return shown | self._show_tab(visit) | self._wiring.address(view, fresh=True)

    def _show_tab(self, visit: Visit) -> Updates:
        """Only a change is sent, since the user may have moved on during a redraw."""
        moves, visit.shown_tab = visit.tab != visit.shown_tab, visit.tab
        return {self._tabs: gr.Tabs(selected=visit.tab)} if moves else {}

    def restored(self, view: View) -> Updates:
        """The controls that a link sets, and that otherwise only the user does."""
        return self._compare.fit.controls(view)

    def _tab(self, label: str) -> gr.Tab:
        tab = gr.Tab(label, id=label.lower())
        self._wiring.on(tab.select, partial(self._switch, label.lower()), [])
        return tab

    def _switch(self, tab: str, view: View) -> Updates:
        view.visit.tab = view.visit.shown_tab = tab
        return self._wiring.address(view)

    def _enter_compare(self, view: View) -> Updates:
        """Its maps follow the selection only while they are in view."""
        return {} if view.visit.tab == "compare" else self._switch("compare", view) | self._compare.selected(view)

    def _enter_lab(self, view: View, side: Any) -> Updates:
        view.visit.tab = "lab"
        return self._show_side(view, side) or self._wiring.address(view) | self._show_tab(view.visit)

    def _show_side(self, view: View, side: Any, number: int | None = None) -> Updates:
        """The selection moves to that side's tensor of the pair."""
        visit = view.visit
        if side == visit.side or side not in SIDES or view.pairing is None:
            return {}
        number = view.pair if number is None else number
        piece = None if number is None else view.pairing.pairs[number].sides[SIDES.index(side)]
        visit.forget_model()
        visit.side, visit.pair = side, number
        tensor = piece.tensor if piece else summary.typical_matrix(view.model.catalogue)
        visit.tensor = view.model.number(tensor) if tensor else None
        return self.opened(view)

    def _select_pair(self, view: View, number: Any) -> Updates:
        if view.pairing is None or (pair := item_at(view.pairing.pairs, number)) is None:
            return {}
        shown = SIDES.index(view.visit.side)
        if (piece := pair.sides[shown]) is None:
            return self._show_side(view, SIDES[1 - shown], number)
        view.visit.pair = number
        return self._select(view, view.model.number(piece.tensor))

    def _select_named(self, view: View, name: str | None) -> Updates:
        tensor = view.model.catalogue.find(name or "")
        return self._select(view, view.model.number(tensor)) if tensor and tensor is not view.selected else {}

    def _select(self, view: View, number: Any) -> Updates:
        if view.model.numbered(number) is None:
            return {}
        view.visit.tensor = number
        updates = self._wiring.address(view)
        for panel in self._panels:
            updates |= panel.selected(view)
        return updates
