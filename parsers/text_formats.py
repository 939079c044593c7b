"""The texts that we read. To add one, write its module and list it here."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from parsers import layer_log, sampling_plan, unreadable
from parsers.catalogue import Catalogue
from parsers.gguf.text import json_dump, load_log, markdown_dump, plain_dump, quantize_log, tensor_map
from parsers.hf import reader as config
from parsers.manifests import mlc, offset_map, ollama, tfjs
from parsers.safetensors import index
from parsers.safetensors import reader as safetensors
from parsers.snapshot import text as snapshot
from parsers.text.document import Document


class TextFormat(NamedTuple):
    title: str  # completes "Looked for …"
    matches: Callable[[Document], bool]
    read: Callable[[Document], Catalogue]
    has_weights: bool = False  # it may lead to them, and so stands for the folder that it lies in


# The first that gives tensors wins. A quantize log holds a load log, and any log may quote a config.
TEXT_FORMATS = (
    TextFormat("a snapshot", snapshot.matches, snapshot.read),
    TextFormat("a llama-quantize log", quantize_log.matches, quantize_log.read),
    TextFormat("a gguf-dump", markdown_dump.matches, markdown_dump.read),
    TextFormat("a gguf-dump", plain_dump.matches, plain_dump.read),
    TextFormat("a tensor map", tensor_map.matches, tensor_map.read),
    TextFormat("a DuQuant or GPTQ layer log", layer_log.matches, layer_log.read),
    TextFormat("a llama.cpp load log", load_log.matches, load_log.read),
    TextFormat("a block-sampling plan", sampling_plan.matches, sampling_plan.read),
    TextFormat("a gguf-dump", json_dump.matches, json_dump.read),
    TextFormat("a safetensors index", index.matches, safetensors.read_index, has_weights=True),
    TextFormat("an MLC manifest", mlc.matches, mlc.read, has_weights=True),
    TextFormat("a TensorFlow.js manifest", tfjs.matches, tfjs.read, has_weights=True),
    TextFormat("an Ollama manifest", ollama.matches, ollama.read, has_weights=True),
    TextFormat("a manifest of offsets and shapes", offset_map.matches, offset_map.read, has_weights=True),
    TextFormat("a model's config", config.matches, config.read),
)


def text_formats_of(document: Document) -> Iterator[TextFormat]:
    return (candidate for candidate in TEXT_FORMATS if candidate.matches(document))


def read(document: Document) -> Catalogue:
    summaries = []
    for found in text_formats_of(document):
        if (catalogue := found.read(document)).tensors:
            return catalogue
        summaries.append(catalogue)
    if summaries:
        return summaries[0]
    raise unreadable.explain_text(document, list(dict.fromkeys(candidate.title for candidate in TEXT_FORMATS)))
