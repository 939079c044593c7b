"""The figures below the map. Each appears where the source has something to put in it."""

import gradio as gr

from inspector import file_map, summary
from parsers.wording import counted
from views.figures import breakdown
from views.figures.file_layout import file_layout
from views.page.box import Box
from views.page.shelf import Model
from views.page.wiring import Updates


class Breakdown:
    def __init__(self, below_map: gr.Column) -> None:
        with below_map:
            self._depth, self._layout = Box("depth"), Box("layout", "tensor")
        with gr.Row(elem_classes="ragged"):
            self._roles = Box("roles")
            with gr.Column():
                self._components, self._types, self._parts = Box("components"), Box("types"), Box("parts")
        self._boxes = (self._layout, self._roles, self._components, self._types, self._parts, self._depth)
        self.outputs = [output for box in self._boxes for output in box.outputs]

    def draw(self, model: Model) -> Updates:
        if model.importance:  # where an imatrix's own bytes go says nothing
            return {output: value for box in self._boxes for output, value in box.hide().items()}
        catalogue, measure = model.catalogue, summary.measure_of(model.catalogue)
        types = summary.by_type(catalogue)
        shares = {
            self._roles: ("role", summary.by_role(catalogue)),
            self._components: ("component", summary.by_component(catalogue)),
            self._types: ("type", types if len(types) > 1 else []),
        }
        updates: Updates = {}
        for box, (title, own) in shares.items():
            figure = breakdown.share_bars(own, measure, model.type_colours) if own else None
            updates |= box.show(figure, f"{measure.title()} by {title}")

        parts = summary.bpw_by_part(catalogue.tensors)
        estimated = "estimated" if catalogue.totals.basis == "estimated" else ""
        updates |= self._parts.show(
            breakdown.part_bars(parts) if parts else None, "BPW of the quantized layers, by part", estimated
        )
        quantity = breakdown.depth_quantity(model.grid, measure)
        title = f"{'BPW' if quantity == 'bpw' else measure.title()} along the depth"
        updates |= self._depth.show(breakdown.depth(model.grid, quantity) if quantity else None, title, estimated)
        files = file_map.build(catalogue)
        remark = f"{counted(files.files, 'file')}, end to end" if files and files.files > 1 else ""
        figure = files and file_layout(files, model.type_colours, model.number)
        leads = files is not None and (catalogue.takes_dtype or bool(files.gaps or files.overlaps))
        return updates | self._layout.show(figure, "Layout", remark, leads=leads)
