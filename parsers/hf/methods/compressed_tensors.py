"""compressed-tensors, as llm-compressor writes it.

    pack-quantized   weight_packed I32 [O, I·b/32], codes end to end and raised by 2^(b−1); weight_shape [2];
                     weight_scale [O, G]; perhaps weight_zero_point, packed down the rows, and weight_g_idx
    nvfp4, mxfp4     weight_packed U8 [O, I/2]; weight_scale; NVFP4 *divides* by weight_global_scale

Its eight-bit formats are those of `fp8.py`.
"""

import struct
from collections.abc import Iterator

from parsers.hf import matching
from parsers.hf.matching import Matcher, Patterns
from parsers.hf.methods import common, fp8, scaled
from parsers.hf.methods.method import (
    Group,
    MalformedError,
    Method,
    Packed,
    Rule,
    Section,
    Setting,
    Stores,
    width_at,
    words,
)
from parsers.metadata import as_shape, count_at, object_at, text_at
from parsers.wording import listed

_CLASSES: dict[str, Matcher] = {
    "Linear": matching.of_kind("linear", "head"),
    "Embedding": matching.of_kind("embedding"),
}


def _stores_packed(setting: Setting, outputs: int, inputs: int) -> Stores:
    groups = setting.groups(inputs)
    stores: Stores = {
        "weight_packed": ("I32", (outputs, words(inputs, setting.bits))),
        "weight_scale": ("F16", (outputs if setting.rows else 1, groups)),
        "weight_shape": ("I64", (2,)),
    }
    if not setting.symmetric:
        stores["weight_zero_point"] = ("I32", (words(outputs, setting.bits), groups))
    return stores | ({"weight_g_idx": ("I32", (inputs,))} if setting.variant == "group" else {})


def stores_fp4(setting: Setting, outputs: int, inputs: int) -> Stores:
    stores: Stores = {"weight_packed": ("U8", (outputs, words(inputs, 16)))}
    if setting.group == 32:
        return stores | {"weight_scale": ("U8", (outputs, setting.groups(inputs)))}
    return stores | {
        "weight_scale": ("F8_E4M3", (outputs, setting.groups(inputs))),
        "weight_global_scale": ("F32", (1,)),
    }


def _setting(scheme: Section, section: Section) -> Setting | None:
    weights, activations = object_at(scheme, "weights"), object_at(scheme, "input_activations")
    bits, strategy = width_at(weights, "num_bits") or 8, text_at(weights, "strategy")
    if not weights or bits >= 16:
        return None
    rows: int | None = None if strategy == "tensor" else 1
    group = count_at(weights, "group_size") or None
    if (block := as_shape(weights.get("block_structure"))) and len(block) == 2 and all(block):
        rows, group = block
    is_float, layout = weights.get("type") == "float", text_at(scheme, "format") or text_at(section, "format") or ""
    if is_float and bits == 4:
        stores, variant = stores_fp4, ""
    elif is_float or layout in ("int-quantized", "naive-quantized"):
        stores, variant = fp8.stores, "F8_E4M3" if is_float else "I8"
    else:
        stores, variant = _stores_packed, text_at(weights, "actorder") or ""
    symmetric = weights.get("symmetric") is not False
    return Setting(stores, bits, group, rows, symmetric, width_at(activations, "num_bits"), variant)


def _rules(section: Section, patterns: Patterns) -> Iterator[Rule]:
    """What is ignored comes first. Then exact names, regular expressions in alphabetical order, and classes."""
    if (
        text_at(section, "quantization_status") in ("initialized", "calibration", "frozen")
        or section.get("format") == "dense"
    ):
        yield Rule("Everything, since the weights were saved before they were compressed", lambda _: True, None)
    ignored = matching.names(section.get("ignore")) + matching.names(section.get("ignored_layers"))
    yield from _in_order(dict.fromkeys(ignored), patterns)
    targets = {
        target: _setting(scheme, section)
        for scheme in object_at(section, "config_groups").values()
        if isinstance(scheme, dict)
        for target in matching.names(scheme.get("targets"))
    }
    yield from _in_order(targets, patterns)


def _in_order(targets: dict[str, Setting | None], patterns: Patterns) -> Iterator[Rule]:
    exact = {name: own for name, own in targets.items() if not name.startswith("re:") and name not in _CLASSES}
    for paths, setting in common.by_setting(exact):
        yield Rule(listed(paths, 6), matching.exactly(paths), setting)
    for name in sorted(name for name in targets if name.startswith("re:")):
        yield Rule(name, patterns.regex(name[3:], shown=name), targets[name])
    yield from (Rule(name, matches, targets[name]) for name, matches in _CLASSES.items() if name in targets)


def _recognise(group: Group) -> Packed | None:
    if "weight_packed" not in group.parts:
        return None
    if group.dtype("weight_packed") == "U8":
        return scaled.fp4(
            group, "weight_packed", "weight_scale", "compressed-tensors", divided_by="weight_global_scale"
        )
    *outer, across = group.need("weight_packed", 2, 3).shape
    inputs, bits = _inputs_and_bits(group, across)
    shape = (*outer, inputs)
    whole, block = scaled.blocks(group, shape, "weight_scale")
    recipe = scaled.Scaled(
        shape=whole,
        block=block,
        code_part="weight_packed",
        code_type=bits,
        scales="weight_scale",
        offset=2 ** (bits - 1),
        zeros="weight_zero_point" if "weight_zero_point" in group.parts else None,
    )
    type_name = group.integer_type(bits, block[2], inputs, symmetric=not recipe.zeros)
    return scaled.packed(recipe, shape, type_name, bits, "compressed-tensors")


def _inputs_and_bits(group: Group, across: int) -> tuple[int, int]:
    """The header gives only their product. The inputs are in the data of `weight_shape`."""
    data = group.peek(group.parts["weight_shape"]) if group.dtype("weight_shape") == "I64" else b""
    stated = struct.unpack("<q", data[-8:])[0] if len(data) >= 8 else 0
    configured = int(group.hint.bits) if group.hint else None
    for inputs in (stated, (group.expected or (0,))[-1]):
        widths = [bits for bits in (configured, 4, 8, 2, 3, 5, 6, 7, 1) if bits and words(inputs, bits) == across]
        if widths and widths[0] <= 8:
            return inputs, widths[0]
    if not configured or configured > 8:
        raise MalformedError("has neither a readable weight_shape nor a width in the config")
    return 32 * across // configured, configured


METHOD = Method(
    "compressed-tensors",
    ("compressed-tensors", "compressed_tensors"),
    _rules,
    _recognise,
    lambda own: "config_groups" in own,
)
