"""From rules, as someone types them or names their file, to the catalogue that they would make of a model."""

import re

from parsers import unreadable
from parsers.access import pasted
from parsers.access.locate import locate, tidy
from parsers.access.opener import Opener
from parsers.access.policy import Policy
from parsers.catalogue import Catalogue
from parsers.errors import InputError, NotFoundError
from parsers.gguf import presets
from parsers.gguf.rules import applying as llama_cpp
from parsers.gguf.rules import recipe
from parsers.hf import applying as hugging_face
from parsers.hf import config, quantization
from parsers.text import cleanup
from parsers.text.document import Document

_JSON = re.compile(r'\{\s*+"|^\s*+\{')
_ADDRESS = re.compile(r"(?:hf|https?|file):|[^=\n]*+$")


def apply(catalogue: Catalogue, rules: str, policy: Policy) -> Catalogue:
    if not catalogue.tensors or any(tensor.shape is None for tensor in catalogue.tensors):
        raise InputError(f"{catalogue.name} does not give every tensor's shape, so no rules can be applied to it.")
    document = _named(tidy(rules), policy) or _typed(rules, policy)
    if _JSON.search(document.raw) and not recipe.is_command(document.raw):
        return hugging_face.apply(catalogue, _config(document))
    parsed = recipe.parse(cleanup.plain(document.raw), lambda name: cleanup.plain(_file(name, policy).raw))
    return llama_cpp.apply(catalogue, parsed)


def _named(rules: str, policy: Policy) -> Document | None:
    """The file that `rules` names, unless they are the rules themselves."""
    if (
        not rules
        or not _ADDRESS.match(rules)
        or _JSON.search(rules)
        or recipe.is_command(rules)
        or presets.named(rules)
    ):
        return None
    try:
        return _file(rules, policy)
    except InputError as error:
        if "/" in rules or (policy.any_path and not isinstance(error, NotFoundError)):
            raise
        return None  # a mistyped preset or an unfinished rule, and parsing says so


def _typed(rules: str, policy: Policy) -> Document:
    opener = Opener(pasted.PastedText(rules), policy)
    return Document(opener.open(pasted.NAME), opener)


def _file(source: str, policy: Policy) -> Document:
    """A folder or repository stands for its config."""
    folder, name = locate(tidy(source), policy)
    opener = Opener(folder, policy)
    if not cleanup.is_text((file := opener.open(name or "config.json")).head):
        raise unreadable.explain(file, "a text of rules")
    return Document(file, opener)


def _config(document: Document) -> config.Config:
    """With the section of a side file, if it has none itself."""
    if document.json.fault or not document.object:
        raise InputError(f"The config is not valid JSON: it {document.json.fault or 'holds no object'}.")
    if quantization.is_side_file(document.object):
        return document.object
    scratch = Catalogue(name="", kind="", format="", tensors=[])
    section = quantization.find(
        document.object, lambda name: config.beside(document.file, document.opener, scratch, name)
    )
    return {**document.object, "quantization": section}
