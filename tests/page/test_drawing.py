"""Every panel of the page can be drawn for every kind of source, in every colour. No browser is needed for that."""

import gradio as gr
import pytest

from inspector.opening import Request
from parsers.access.policy import OWNER
from parsers.examples import TEXTS
from tests.support.samples import expected
from views.colouring import MODES
from views.page.shelf import Shelf
from views.page.site import Site, View, Visit
from views.page.wiring import Wiring
from views.page.workspace import Workspace

SAMPLES = [
    pytest.param(str(own.values[0]), id=own.id)
    for folder in ("seeds", "gguf-text", "manifests")
    for own in expected(folder)
    if not own.id.endswith((".recipe", "types.txt", "shard1"))
]
DEEP = [pytest.param(TEXTS[name][1](70), id=f"deep-{name}") for name in ("dump", "trellis")]


@pytest.fixture(scope="module")
def workspace():
    with gr.Blocks():
        return Workspace(Wiring(Site(OWNER, False, None, Shelf())))


@pytest.mark.parametrize("source", [*(f"example:{name}" for name in TEXTS), *DEEP, *SAMPLES])
def test_drawing(workspace, source):
    model = Shelf().get(request := Request(source))
    for number, colour in enumerate(MODES):
        visit = Visit(request=request, colour=colour, tensor=number if model.catalogue.tensors else None)
        drawn = workspace.opened(View(visit, model))
        assert any(isinstance(value, str) and 'id="parameters"' in value for value in drawn.values())
