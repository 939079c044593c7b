"""NVIDIA's Model Optimizer.

    NVFP4      weight U8 [O, I/2]; weight_scale FP8 [O, I/16]; *multiplied* by weight_scale_2
    W4A16_AWQ  weight U8 [O/2, I]: a byte holds signed nibbles of two rows, the even one low; weight_scale [O, G];
               pre_quant_scale [I] multiplies the inputs, and so belongs to the weights

Its FP8 and INT8 are those of `fp8.py`. Its config may say `fp8`, or name no method at all.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from parsers.catalogue import Part
from parsers.decoding.stored import Stored
from parsers.hf import matching
from parsers.hf.matching import Patterns
from parsers.hf.methods import common, fp8, scaled
from parsers.hf.methods.method import (
    Group,
    Method,
    Packed,
    Parts,
    Rule,
    Section,
    Setting,
    Stores,
    ceil_div,
    integer_type,
)
from parsers.metadata import count_at, object_at, text_at
from parsers.wording import listed


def stores_fp4(setting: Setting, outputs: int, inputs: int) -> Stores:
    stores: Stores = {"weight": ("U8", (outputs, ceil_div(inputs, 2)))}
    if setting.variant == "mx":
        return stores | {"weight_scale": ("U8", (outputs, setting.groups(inputs)))}
    return stores | {"weight_scale": ("F8_E4M3", (outputs, setting.groups(inputs))), "weight_scale_2": ("F32", ())}


def _stores_int4(setting: Setting, outputs: int, inputs: int) -> Stores:
    return {
        "weight": ("U8", (ceil_div(outputs, 2), inputs)),
        "weight_scale": ("F32", (outputs, setting.groups(inputs))),
    }


def _setting(entry: Section) -> Setting | None:
    algorithm, group = (text_at(entry, "quant_algo") or "").upper(), count_at(entry, "group_size")
    activations = (
        None
        if "A16" in algorithm or algorithm.endswith("_WO")
        else 4
        if algorithm.startswith(("NVFP4", "MXFP4"))
        else 8
    )
    if "NVFP4" in algorithm:
        setting = Setting(stores_fp4, 4, group or 16)
    elif "MXFP4" in algorithm:
        setting = Setting(stores_fp4, 4, 32, variant="mx")
    elif algorithm.startswith("W4"):
        setting = Setting(_stores_int4, 4, group or 128)
    elif "FP8" in algorithm:
        rows, columns = {"FP8_PB_WO": (128, 128), "MXFP8": (1, 32)}.get(
            algorithm, (1 if "_PC" in algorithm else None, None)
        )
        setting = Setting(fp8.stores, 8, columns, rows, variant="F8_E4M3" if "MX" in algorithm else "F8_E4M3:F32")
    elif "W8" in algorithm or "INT8" in algorithm:
        setting = Setting(fp8.stores, 8, variant="I8:F32")
    else:
        return None
    return replace(setting, activation_bits=activations)


def _rules(section: Section, patterns: Patterns) -> Iterator[Rule]:
    """A key of `quantized_layers` may be a parent, and may lack `model.`. The rest keep the base model's format."""
    layers = {
        path: _setting(own) for path, own in object_at(section, "quantized_layers").items() if isinstance(own, dict)
    }
    for paths, setting in common.by_setting(layers):
        inside = matching.under([*paths, *(f"model.{path}" for path in paths)])
        yield Rule(listed(paths, 3), matching.both(matching.of_kind("linear", "head"), inside), setting)
    if section.get("quant_method") == "fp8":
        yield from fp8.rules(section, patterns)
    elif not layers:
        for glob in matching.names(section.get("exclude_modules")) + matching.names(section.get("ignore")):
            yield Rule(glob, patterns.glob(glob), None)
        yield common.linears(_setting(section))


@dataclass(frozen=True, kw_only=True)
class _RowPairs(scaled.Scaled):
    def code_values(self, stored: Stored, part: Part, start: int, stop: int) -> np.ndarray:
        pairs = stored.raw(part, start // 2, ceil_div(stop, 2)).view(np.int8)
        rows = np.stack([pairs << 4 >> 4, pairs >> 4], axis=1).reshape(-1, self.shape[2])
        return rows[start % 2 :][: stop - start].astype(np.float32)


@dataclass(frozen=True)
class _Smoothed:
    inner: scaled.Scaled

    def rows(self, stored: Stored, parts: Parts, start: int, stop: int) -> np.ndarray:
        return self.inner.rows(stored, parts, start, stop) * stored.values(parts["pre_quant_scale"]).ravel()


def _recognise(group: Group) -> Packed | None:
    if group.dtype("weight") != "U8" or not (group.setting or {"weight_scale", "weight_scale_2"} & group.parts.keys()):
        return None
    codes, scales = group.need("weight", 2, 3).shape, group.need("weight_scale").shape
    if scales[-2:-1] == (2 * codes[-2],):
        shape = (*codes[:-2], 2 * codes[-2], codes[-1])
        whole, block = scaled.blocks(group, shape, "weight_scale")
        recipe = _RowPairs(shape=whole, block=block, codes="weight", code_type=4, scales="weight_scale")
        found = scaled.packed(recipe, shape, integer_type(4, block[2], shape[-1], symmetric=True), 4, "ModelOpt AWQ")
    else:
        layout = "Quark" if group.declared == "Quark" else "ModelOpt"
        found = scaled.fp4(group, "weight", "weight_scale", layout, times="weight_scale_2")
    if "pre_quant_scale" in group.parts and isinstance(found.recipe, scaled.Scaled):
        return replace(found, recipe=_Smoothed(found.recipe))
    return found


def _declares(section: Section) -> bool:
    return "quant_algo" in section or object_at(section, "producer").get("name") == "modelopt"


METHOD = Method("ModelOpt", ("modelopt", "modelopt_fp4"), _rules, _recognise, _declares)
