"""The card that describes the selected tensor."""

from inspector import matrix
from views import markup
from views.page.site import View


def detail_card(view: View) -> str:
    tensor = view.selected
    found = view.model.grid.find(tensor) if tensor else None
    return markup.render(
        "detail",
        model=view.model,
        tensor=tensor,
        neighbours=found[1].tensors if found else [],
        runnable=tensor is not None and matrix.obstacle(view.model.catalogue, tensor, has_original=True) is None,
    )
