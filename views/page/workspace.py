"""The open model: its headline and tabs, and the one selection that follows the user through them."""

from functools import partial
from typing import Any

import gradio as gr

from parsers import dtypes
from views import headline, markup
from views.page.lab import LabTab
from views.page.metadata import MetadataTab
from views.page.overview import OverviewTab
from views.page.site import View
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
                with self._tab("Lab"):
                    self.lab = LabTab(wiring)
                with self._tab("Metadata"):
                    metadata = MetadataTab(wiring)
        self._panels: list[Panel] = [overview, tensors, self.lab, metadata]
        # A container comes after its contents: a plot that is being mounted can miss an update.
        self.outputs = [output for panel in self._panels for output in panel.outputs]
        self.outputs += [self._headline, self._tabs, self._column]

        wiring.on_click("tensor", self._select, self.outputs)
        for event in (self.lab.matrix.input, self.lab.matrix.blur):
            wiring.on(event, self._select_named, self.outputs, [self.lab.matrix])
        wiring.on_click("lab", lambda view, _: self._switch("lab", view) | self._show_tab("lab"), [self._tabs])

    def opened(self, view: View) -> Updates:
        catalogue = view.model.catalogue
        updates = self._show_tab(view.visit.tab) | {
            self._column: gr.update(visible=True),
            self._headline: markup.render(
                "headline",
                catalogue=catalogue,
                badge=headline.badge(catalogue),
                tiles=headline.tiles(catalogue),
                dtypes=dtypes.CHOICES,
                chosen=dtypes.named(view.visit.request and view.visit.request.dtype),
            ),
        }
        for panel in self._panels:
            updates |= panel.opened(view)
        return updates | self._wiring.address(view, fresh=True)

    def _tab(self, label: str) -> gr.Tab:
        tab = gr.Tab(label, id=label.lower())
        self._wiring.on(tab.select, partial(self._switch, label.lower()), [])
        return tab

    def _switch(self, tab: str, view: View) -> Updates:
        view.visit.tab = tab
        return self._wiring.address(view)

    def _show_tab(self, tab: str) -> Updates:
        return {self._tabs: gr.Tabs(selected=tab)}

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
