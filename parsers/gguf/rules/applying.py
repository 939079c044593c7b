"""Applies a recipe to a catalogue, step for step as llama-quantize does. No weights are read."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from parsers.catalogue import MAIN_TOWER, Basis, Catalogue, Finding, Shape, Tensor
from parsers.gguf import presets
from parsers.gguf.rules import refusals
from parsers.gguf.rules.mixture import BUILD, Mixture, is_embedding
from parsers.gguf.rules.recipe import Override, Recipe
from parsers.gguf.types import BY_NAME, GgmlType
from parsers.hf import families
from parsers.naming.fusion import FUSED_UP_ARCHITECTURES
from parsers.patterns import BoundedPatterns
from parsers.wording import counted, listed

_NEVER_QUANTIZED = re.compile(
    r"^(position_embd|token_types)\.weight$|_norm\.weight|ffn_gate_inp\.weight|altup|laurel|per_layer_model_proj"
    r"|ssm_conv1d|shortconv\.conv\.weight|attn_rel_b\.weight|\.(position_embd|rel_pos|patch_embd|patch_merger)"
    r"|sam\.(pos_embd|neck\.|net_)|time_mix_(first|[wva][0-2]|g[12]|decay_w[12]|lerp_fused)\.weight"
)
_FALLBACKS = {
    "Q2_K": "Q4_0",
    "Q3_K": "Q4_0",
    "TQ1_0": "Q4_0",
    "TQ2_0": "Q4_0",
    "Q4_K": "Q5_0",
    "Q5_K": "Q5_1",
    "Q6_K": "Q8_0",
}
_BLOCK = re.compile(r"blk\.([0-9]+)\.")
_BUFFERS = re.compile(r"\.(attn|attention)\.(masked_)?bias$|\.inv_freq$")  # that the converter leaves out
_MEDIA_TOWERS = ("vision", "audio")


class _Choice(NamedTuple):
    type: GgmlType | None  # None keeps the source's
    reason: str | None = None
    may_fall_back: bool = False
    by_rule: bool = False


_IN_PROJECTOR = _Choice(None, "The converter puts it in a separate mmproj file, which stays in floats.")


def apply(source: Catalogue, recipe: Recipe, *, imatrix_is_known: bool) -> Catalogue:
    is_gguf = all(tensor.gguf_name == tensor.name for tensor in source.tensors)
    tensors = source.tensors if is_gguf else list(_as_converted(source))
    has_main = not is_gguf and any(tensor.tower == MAIN_TOWER and tensor.layer is not None for tensor in tensors)
    inside = [tensor for tensor in tensors if not (has_main and tensor.tower in _MEDIA_TOWERS)]
    shapes = {_name(tensor): _stacked_shape(tensor) for tensor in inside}
    chooser = _Chooser(source, recipe, list(shapes))
    choices = {name: _fitted(chooser.choose(name, shapes[name]), shapes[name]) for name in sorted(shapes, key=_order)}
    tensors = [_converted(tensor, choices.get(_name(tensor), _IN_PROJECTOR), is_gguf=is_gguf) for tensor in tensors]
    findings = [*refusals.findings(tensors, recipe, imatrix_is_known=imatrix_is_known)]
    findings += [*recipe.findings, *chooser.findings()]
    if recipe.preset and not source.complete:
        message = "A preset counts a model's tensors, and this is part of one: the whole may get other types."
        findings.append(Finding("warning", message))
    if not is_gguf:
        message = "This is not a GGUF model, and its converter may add, split or trim tensors: sizes are estimates."
        findings.append(Finding("info", message))
    stated = {"general.file_type": presets.number_of(recipe.preset)} if recipe.preset and is_gguf else {}
    result = source.requantized(
        name=f"{source.name} {recipe.title}",
        format=f"Rules applied as llama.cpp build {BUILD} does",
        tensors=tensors,
        metadata=source.metadata | stated,
        findings=findings,
        preset=recipe.preset,
        needing_imatrix=tuple(refusals.needing_imatrix(tensors, recipe)),
    )
    presets.explain(result, by_rule={name for name, choice in choices.items() if choice.by_rule})
    return result


def _as_converted(source: Catalogue) -> Iterator[Tensor]:
    """Projections that a quantizer or a runtime has fused come apart again, as do stacks of gates and ups."""
    apart = {tensor.role for tensor in source.tensors if not tensor.fused}
    are_all_apart = families.keeps_projections_apart(source.architecture.name)
    for tensor in source.tensors:
        if not tensor.gguf_name and _BUFFERS.search(tensor.name):
            continue
        if tensor.role == "ffn_gate_up" and tensor.gguf_name and source.architecture.name in FUSED_UP_ARCHITECTURES:
            yield replace(tensor, gguf_name=tensor.gguf_name.replace("ffn_gate_up", "ffn_up"))
            continue
        members = [role for role, _ in tensor.fused]
        is_split = are_all_apart or tensor.stacked_experts or apart.issuperset(members)
        if not (members and is_split and tensor.shape and tensor.tower == MAIN_TOWER):
            yield tensor
            continue
        for role, rows in tensor.fused:
            shape, name = (*tensor.shape[:-2], rows, tensor.shape[-1]), f"blk.{tensor.layer}.{role}.weight"
            yield replace(tensor, name=f"{tensor.name}[{role}]", role=role, shape=shape, fused=(), gguf_name=name)


def _stacked_shape(tensor: Tensor) -> Shape:
    """The converter stacks separate experts under one name. How many there are makes no difference here."""
    return (tensor.shape or ()) if tensor.expert is None else (2, *(tensor.shape or ()))


def _name(tensor: Tensor) -> str:
    """A log may name a matrix by its module alone."""
    is_module = tensor.is_matrix and not tensor.is_bias and not tensor.name.endswith("weight")
    return tensor.gguf_name or tensor.name + ".weight" * is_module


def _layer(name: str) -> int | None:
    return int(match[1]) if (match := _BLOCK.match(name)) else None


def _order(name: str) -> tuple[int, str]:
    return -1 if (layer := _layer(name)) is None else layer, name


class _Chooser:
    def __init__(self, source: Catalogue, recipe: Recipe, names: list[str]) -> None:
        self._recipe, self._names, self._patterns = recipe, names, BoundedPatterns()
        self._overrides = [(own, self._patterns.compile(own.pattern, "search", own.label)) for own in recipe.overrides]
        model = source.architecture
        if not model.layers:  # a list of tensors without metadata
            stacks = [tensor.stacked_experts or 0 for tensor in source.tensors]
            model = replace(model, layers=1 + max(_layer(name) or 0 for name in names), experts=max(stacks))
        self._knows_heads = model.heads is not None
        self._mixture = Mixture(recipe.preset, model, names, has_imatrix=recipe.has_imatrix) if recipe.preset else None
        self._wins: Counter[Override] = Counter()
        self._misfits: Counter[Override] = Counter()
        self._open_to_overrides: list[str] = []
        self._quantized: list[str] = []
        self._unmatched = 0

    def choose(self, name: str, shape: Shape) -> _Choice:
        recipe, mixture = self._recipe, self._mixture
        rank = len(shape) - next((count for count, axis in enumerate(shape) if axis != 1), len(shape))
        if rank < 2 or not name.endswith("weight") or _NEVER_QUANTIZED.search(name):
            return _Choice(None)
        if name == "output.weight" and recipe.leaves_output:
            return _Choice(None, "Left by --leave-output-tensor.")
        self._quantized.append(name)
        if recipe.embedding_type and is_embedding(name):
            return _Choice(recipe.embedding_type, "Set by --token-embedding-type.")
        if recipe.output_type and name == "output.weight":
            return _Choice(recipe.output_type, "Set by --output-tensor-type.")
        if mixture and (recipe.is_pure or not mixture.base.quantized):
            return _Choice(mixture.base, f"The base type of {recipe.preset}.")
        self._open_to_overrides.append(name)
        if override := next((own for own, matches in self._overrides if matches(name)), None):
            self._wins[override] += 1
            self._misfits[override] += bool(shape[-1] % override.type.block)
            return _Choice(override.type, f"Set by the rule at {override.label}.", may_fall_back=True, by_rule=True)
        if mixture is None:
            self._unmatched += 1
            return _Choice(recipe.other_type, "No rule matches it.", may_fall_back=True)
        if recipe.output_type and mixture.is_head(name):
            return _Choice(recipe.output_type, "Set by --output-tensor-type, as it is the head.", may_fall_back=True)
        kind = BY_NAME[mixture.choose(name, shape[-rank:], _layer(name))]
        why = "The base type of" if kind is mixture.base else "Set by the mixture of"
        return _Choice(kind, f"{why} {recipe.preset}.", may_fall_back=True)

    def findings(self) -> Iterator[Finding]:
        idle: dict[str, list[str]] = {}
        for override, matches in self._overrides:
            if self._misfits[override]:
                rows = f"the rows of {counted(self._misfits[override], 'tensor')}"
                yield Finding("warning", f"The rule at {override.label} asks for blocks that do not fit {rows}.")
            elif not self._wins[override] and override.label not in self._patterns.faults:
                if any(map(matches, self._open_to_overrides)):
                    why = "are shadowed by earlier ones"
                elif not any(map(matches, self._names)):
                    why = "match no tensor"
                elif override.type.quantized or any(map(matches, self._quantized)):  # floats that stay are no fault
                    why = "match only tensors that no rule can change"
                else:
                    continue
                idle.setdefault(why, []).append(override.label)
        for why, labels in idle.items():
            yield Finding("warning", f"These rules {why}: {listed(labels)}.")
        yield from self._patterns.findings()
        yield from self._idle_options()
        if self._mixture and not self._knows_heads:
            yield Finding("warning", "The source does not give its heads, on which some presets' choice for V depends.")

    def _idle_options(self) -> Iterator[Finding]:
        recipe = self._recipe
        if recipe.other_type and self._unmatched:
            message = (
                f"{recipe.other_type.name} is no preset of llama.cpp, and a fork's mixtures are not followed. It is "
                f"taken as the type of the {counted(self._unmatched, 'tensor')} that no rule matches."
            )
            yield Finding("warning", message)
        if "output.weight" not in self._names:
            if recipe.leaves_output:
                yield Finding("warning", "--leave-output-tensor does nothing here: there is no output.weight.")
            if recipe.output_type and (recipe.is_pure or not recipe.preset):
                yield Finding("warning", "--output-tensor-type does nothing here: there is no output.weight.")


def _fitted(choice: _Choice, shape: Shape) -> _Choice:
    wanted = choice.type
    if wanted is None or not choice.may_fall_back or shape[-1] % wanted.block == 0:
        return choice
    name = "IQ4_NL" if wanted.name.startswith("IQ") and wanted.name != "IQ4_NL" else _FALLBACKS.get(wanted.name)
    if name is None:
        return choice
    kind = BY_NAME["F16" if shape[-1] % BY_NAME[name].block else name]
    why = f"Fell back from {wanted.name}: rows of {shape[-1]} do not divide by {wanted.block}."
    return choice._replace(type=kind, reason=f"{choice.reason} {why}")


def _converted(tensor: Tensor, choice: _Choice, *, is_gguf: bool) -> Tensor:
    """What is left alone keeps its type, or gets the one that the converter would write."""
    described = replace(
        tensor, parts=(), storage=None, activation_bits=None, source_type=tensor.type, reason=choice.reason
    )
    if choice.type is None and is_gguf:
        return described
    kind = choice.type or BY_NAME["F16" if choice.reason and not tensor.is_vector else "F32"]
    size = kind.size(tensor.shape or ())
    basis: Basis = "unknown" if size is None else "exact" if is_gguf else "estimated"
    return replace(described, type=kind.name, bits=kind.bits, bytes=size, basis=basis, scheme=kind.scheme)
