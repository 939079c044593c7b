"""What would make llama-quantize stop, though a type can be chosen for every tensor."""

import re
from collections.abc import Iterator, Sequence

from parsers import integrity
from parsers.catalogue import Finding, Level, Tensor
from parsers.gguf.rules.recipe import Recipe
from parsers.gguf.types import BY_NAME
from parsers.wording import counted, listed

_NEEDS_IMATRIX = frozenset({"IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS"})
_CANNOT_DO_WITHOUT = ("IQ1_S", "IQ2_XXS", "IQ2_XS")  # ggml aborts, whatever the tensor
_EXEMPT = re.compile(r"(?:(?:per_layer_)?token_embd|output)\.weight")


def needing_imatrix(tensors: Sequence[Tensor], recipe: Recipe) -> list[Tensor]:
    types = _NEEDS_IMATRIX | ({"Q2_K"} if recipe.preset == "Q2_K_S" else set())
    changed = (own for own in tensors if own.type in types and own.type != own.source_type)
    return [
        own for own in changed if own.type in _CANNOT_DO_WITHOUT or not _EXEMPT.fullmatch(own.gguf_name or own.name)
    ]


def findings(tensors: Sequence[Tensor], recipe: Recipe, *, imatrix_is_known: bool) -> Iterator[Finding]:
    misfits = [tensor for tensor in tensors if tensor.bytes is None and tensor.scheme]
    yield from integrity.about(
        "error", misfits, "llama-quantize would fail, since rows are not whole blocks of the type in"
    )
    if not recipe.has_imatrix and (needy := needing_imatrix(tensors, recipe)):
        types = listed(sorted({tensor.type for tensor in needy}), 6)
        level: Level = "error" if imatrix_is_known or recipe.is_command else "warning"
        message = (
            f"llama-quantize would fail without an imatrix, which {types} needs, in {counted(len(needy), 'tensor')}."
        )
        yield Finding(level, message, needy[0].name)
    if recipe.is_command and not recipe.may_requantize:
        again = [own for own in tensors if own.type != own.source_type and _is_quantized(own.source_type)]
        yield from integrity.about("error", again, "llama-quantize needs --allow-requantize to change the type of")


def _is_quantized(type_name: str | None) -> bool:
    return type_name in BY_NAME and BY_NAME[type_name].quantized
