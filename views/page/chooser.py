"""A list of tensors by name, which shows the selected one and selects another."""

from collections.abc import Callable
from itertools import islice

import gradio as gr

from inspector import Tensor
from parsers.wording import printable
from views.page.site import View
from views.page.wiring import Updates, options

_MOST_OPTIONS = 1000


class TensorChooser:
    def __init__(self, label: str, elem_id: str, offers: Callable[[Tensor], bool]) -> None:
        self.box = gr.Dropdown(label=label, allow_custom_value=True, scale=3, elem_id=elem_id, elem_classes="chooser")
        self._offers = offers

    def opened(self, view: View) -> Updates:
        """One expert of each cell stands for the rest, which the map and the table can select."""
        names = (own.name for own in view.model.catalogue.tensors if self._offers(own) and not own.expert)
        return {self.box: gr.update(choices=options(islice(names, _MOST_OPTIONS)), value=_name(view))}

    def selected(self, view: View) -> Updates:
        return {self.box: gr.update(value=_name(view))}


def _name(view: View) -> str | None:
    return printable(view.selected.name) if view.selected else None
