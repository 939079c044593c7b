"""From rules, as someone types them or names their file, to the catalogue that they would make of a model."""

import re
from contextlib import suppress

from parsers import unreadable
from parsers.access import pasted
from parsers.access.locate import locate, tidy
from parsers.access.opener import Opener
from parsers.access.policy import Policy
from parsers.catalogue import Catalogue, Finding, Shape
from parsers.errors import InputError, NotFoundError
from parsers.gguf import presets
from parsers.gguf.rules import applying as llama_cpp
from parsers.gguf.rules import command_line, recipe
from parsers.gguf.types import BY_NAME
from parsers.hf import applying as hugging_face
from parsers.hf import config, quantization
from parsers.text import cleanup
from parsers.text.document import Document

_JSON = re.compile(r'\{\s*+"|^\s*+\{')
_ADDRESS = re.compile(r"(?:hf|https?|file):|[^=\n]*+$")


def apply(catalogue: Catalogue, rules: str, policy: Policy, has_imatrix: bool | None = None) -> Catalogue:
    """Unless `has_imatrix` says, only a command line tells whether the quantizer will be given one."""
    if not catalogue.tensors or any(tensor.shape is None for tensor in catalogue.tensors):
        raise InputError(f"{catalogue.name} does not give every tensor's shape, so no rules can be applied to it.")
    document = _named(tidy(rules), policy) or _typed(rules, policy)
    text = cleanup.plain(document.raw)
    if command_line.matches(text):
        parsed = command_line.parse(text, lambda name: cleanup.plain(_referred(name, document, policy).raw))
    elif _JSON.search(document.raw):
        return hugging_face.apply(catalogue, _config(document))
    else:
        parsed = recipe.parse(text)
    if has_imatrix and parsed.is_command and not parsed.has_imatrix:
        parsed.findings.append(Finding("warning", "The command has no --imatrix, so it would run without one."))
    elif has_imatrix:
        parsed.has_imatrix = True
    return llama_cpp.apply(catalogue, parsed, imatrix_is_known=has_imatrix is not None)


def size_as(type_name: str, shape: Shape) -> int | None:
    """The bytes of a tensor in one of ggml's types, or None if its rows are not whole blocks."""
    return BY_NAME[type_name].size(shape)


def _named(rules: str, policy: Policy) -> Document | None:
    """The file that `rules` names, unless they are the rules themselves."""
    if not rules or "\n" in rules or _JSON.search(rules) or presets.named(rules):
        return None
    try:
        return _file(rules, policy)
    except InputError as error:
        is_address = _ADDRESS.match(rules) and not command_line.matches(rules)
        if is_address and ("/" in rules or (policy.any_path and not isinstance(error, NotFoundError))):
            raise
        return None  # the rules themselves, a mistyped preset or an unfinished rule


def _referred(name: str, script: Document, policy: Policy) -> Document:
    """A file that a command names: where the command would find it if run here, or else beside its script."""
    try:
        return _file(name, policy)
    except NotFoundError as error:
        with suppress(InputError):
            return Document(script.opener.open(script.file.beside(name)), script.opener)
        raise error from None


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
