"""What the config and the tensor names say about a Hugging Face checkpoint."""

import re
from dataclasses import replace

from parsers.access.opener import Opener, OpenFile
from parsers.catalogue import Catalogue, Finding, Tensor, Totals
from parsers.hf import config as hf
from parsers.metadata import flattened
from parsers.naming.places import assign_places
from parsers.wording import counted, magnitude

_MASK = re.compile(r"\.(attn|attention)\.bias$")
_CONV1D = re.compile(r"\.(c_attn|q_attn|c_proj|c_fc)\.weight$")
_TRANSPOSED_STACKS = ("gpt_oss", "llama4", "qwen3_vl_moe")
_STACK = re.compile(r"\.experts\.(gate_up_proj|down_proj)$")
_COMPANION = re.compile(
    r"[._](qweight|qzeros|q_weight|weight_packed|weight_scale|weight_scale_inv|scale_weight|scales|absmax|SCB|trellis|W_q)$"
)


def describe(catalogue: Catalogue, file: OpenFile, opener: Opener) -> None:
    """Completes a catalogue that has its stored tensors, with the `config.json` beside `file` if there is one."""
    config = hf.beside(file, opener, catalogue)
    catalogue.metadata |= flattened(config, "config.")
    catalogue.architecture = hf.architecture(config)
    if catalogue.kind == "safetensors":
        _restore_orientation(catalogue)
        _mark_packed(catalogue)
        _note_masks(catalogue)
    assign_places(catalogue)
    hf.infer_tied_head(catalogue, config)


def _restore_orientation(catalogue: Catalogue) -> None:
    """GPT-2's Conv1D layers and some stacks of experts are stored `[in, out]`.

    Other models use GPT-2's names for plain linear layers, so the shape of the fused QKV decides.
    """
    if any(_is_conv1d_qkv(tensor) for tensor in catalogue.tensors):
        pattern = _CONV1D
    elif (catalogue.architecture.name or "").startswith(_TRANSPOSED_STACKS):
        pattern = _STACK
    else:
        return
    for tensor in catalogue.tensors:
        if tensor.storage and tensor.shape and len(tensor.shape) > 1 and pattern.search(tensor.name):
            tensor.shape = (*tensor.shape[:-2], tensor.shape[-1], tensor.shape[-2])
            tensor.storage = replace(tensor.storage, transposed=True)


def _is_conv1d_qkv(tensor: Tensor) -> bool:
    shape = tensor.shape or ()
    return tensor.name.endswith(".c_attn.weight") and len(shape) == 2 and shape[1] == 3 * shape[0]


def _mark_packed(catalogue: Catalogue) -> None:
    """Codes and scales are listed as they are stored, so say that the counts are not the model's."""
    companions = [tensor for tensor in catalogue.tensors if _COMPANION.search(tensor.name)]
    narrow = [tensor for tensor in catalogue.tensors if tensor.is_quantized]
    declared = any(key.startswith("config.") and "quantization" in key for key in catalogue.metadata)
    if narrow and (declared or companions):
        _set_caveat([*narrow, *companions], "it is one part of a quantized weight")
        message = (
            "This checkpoint is quantized, and its codes, scales and zeros are listed as separate tensors. The size "
            "is exact, but parameters and BPW count stored elements, not the model's weights."
        )
        catalogue.findings.append(Finding("warning", message, narrow[0].name))
    else:
        _set_caveat([tensor for tensor in narrow if not tensor.type.startswith("F")], "its values are not floats")


def _note_masks(catalogue: Catalogue) -> None:
    """GPT-2 and its relatives saved each layer's causal mask as `attn.bias`."""
    masks = [tensor for tensor in catalogue.tensors if _MASK.search(tensor.name) and len(tensor.shape or ()) == 4]
    if masks:
        _set_caveat(masks, "it is an attention mask")
        own = Totals.of(masks).parameters or 0
        rest = (Totals.of(catalogue.tensors).parameters or 0) - own
        message = (
            f"The count includes {counted(len(masks), 'stored attention mask')}, {magnitude(own)} elements that are "
            f"not weights. Without them the model has {magnitude(rest)} parameters."
        )
        catalogue.findings.append(Finding("info", message, masks[0].name))


def _set_caveat(tensors: list[Tensor], caveat: str) -> None:
    for tensor in tensors:
        tensor.storage = tensor.storage and replace(tensor.storage, caveat=caveat)
