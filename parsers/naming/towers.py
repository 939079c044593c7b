"""Names a model's towers. A *stack* is the words before a layer number, such as `model.layers`."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from parsers.catalogue import MAIN_TOWER

_FILLER = frozenset({"model", "transformer", "layers", "layer", "blocks", "block", "blk", "h", "transformer_blocks"})
_KINDS = (
    ("vision", re.compile(r"^(v|mm|vpm|vit)$|vision|visual|image_encoder|multi_modal")),
    ("audio", re.compile(r"^a$|audio")),
    (MAIN_TOWER, re.compile(r"^(language_model|text_model|llm)$")),
    ("encoder", re.compile(r"^enc(oder)?$")),
    ("decoder", re.compile(r"^dec(oder)?$")),
)


def name_towers(stacks: Collection[str]) -> dict[str, str]:
    """A distinct tower for each stack: a common name where one applies, and otherwise its own words."""
    kinds = {stack: _kind(stack) or _own_words(stack) or MAIN_TOWER for stack in stacks}
    # BERT's only stack is called an encoder, and OPT's a decoder.
    lone = [stack for stack, kind in kinds.items() if kind not in ("vision", "audio")]
    if len(lone) == 1 and not lone[0].endswith(".blk"):
        kinds[lone[0]] = MAIN_TOWER
    # Where stacks compete for a name, one that is called nothing else keeps it.
    claims = Counter(kinds.values())
    names = {stack: kind if claims[kind] == 1 else _own_words(stack) or kind for stack, kind in kinds.items()}
    claims = Counter(names.values())
    return {stack: name if claims[name] == 1 else stack for stack, name in names.items()}


def tower_outside(name: str, towers: Mapping[str, str]) -> tuple[str, str]:
    """The tower of a tensor outside the layers, and its name without the words that only say which tower."""
    words = name.split(".")
    shared = {tower: _shared_words(words, stack.split(".")) for stack, tower in towers.items()}
    taken = max(shared.values(), default=0)
    nearest = [tower for tower, count in shared.items() if count == taken]
    if taken and len(nearest) == 1:
        tower = nearest[0]
    else:
        tower, taken = kind if (kind := _kind(name)) in shared else MAIN_TOWER, 0
    while taken < len(words) - 1 and words[taken] in ("model", "transformer"):
        taken += 1
    return tower, ".".join(words[taken:])


def _shared_words(name: list[str], stack: list[str]) -> int:
    """How many leading words the two share, if those say more than `model`."""
    count = 0
    while count < min(len(name), len(stack)) - 1 and name[count] == stack[count]:
        count += 1
    return 0 if _FILLER.issuperset(name[:count]) else count


def _kind(name: str) -> str:
    words = name.lower().split(".")
    return next((kind for kind, pattern in _KINDS if any(map(pattern.search, words))), "")


def _own_words(stack: str) -> str:
    return ".".join(word for word in stack.split(".") if word not in _FILLER)
