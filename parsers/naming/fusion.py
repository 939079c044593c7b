"""Finds the projections inside a fused matrix, where they lie one after another."""

from parsers.catalogue import MAIN_TOWER, Architecture, Catalogue, Tensor, at_layer

# These spellings interleave Q, K and V head by head, so no range of rows is one projection.
_INTERLEAVED_QKV = ("query_key_value", "attention.wqkv")
# Their GGUF files call the fused gate and up projection `ffn_up`.
_FUSED_UP_ARCHITECTURES = ("phi3", "chatglm", "glm4")


def mark_fused(catalogue: Catalogue) -> None:
    up_is_fused = catalogue.architecture.name in _FUSED_UP_ARCHITECTURES
    for tensor in catalogue.tensors:
        if not tensor.shape or len(tensor.shape) < 2:
            continue
        if up_is_fused and tensor.role == "ffn_up" and tensor.name.startswith("blk."):
            tensor.role = "ffn_gate_up"
        rows, columns = tensor.shape[-2:]
        if tensor.role == "attn_qkv" and not any(word in tensor.name for word in _INTERLEAVED_QKV):
            tensor.fused = _qkv(tensor, rows, columns, catalogue.architecture)
        elif tensor.role in ("ffn_gate_up", "ffn_gate_up_exps") and rows % 2 == 0:
            alternating = catalogue.architecture.name == "gpt_oss"
            halves = (tensor.role.replace("_up", ""), tensor.role.replace("_gate", ""))
            tensor.fused = () if alternating else tuple((role, rows // 2) for role in halves)


def _qkv(tensor: Tensor, rows: int, columns: int, architecture: Architecture) -> tuple[tuple[str, int], ...]:
    heads, kv_heads = at_layer(architecture.heads, tensor.layer), at_layer(architecture.kv_heads, tensor.layer)
    if heads and kv_heads and tensor.tower == MAIN_TOWER:
        size = at_layer(architecture.head_size, tensor.layer) or columns // heads
        query, key = heads * size, kv_heads * size
    else:
        query = key = columns
    return (("attn_q", query), ("attn_k", key), ("attn_v", key)) if query + 2 * key == rows else ()
