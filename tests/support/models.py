"""Whole models, written with the real libraries: a tiny random Llama, and any Llama folder as GGUF."""

import json

import gguf
import numpy as np
import torch
from safetensors.torch import load_file, save_file

from tests.support.files import gaussian

WIDTH, HIDDEN, HEADS, KV_HEADS, LAYERS, VOCABULARY = 96, 256, 6, 2, 4, 320


def tiny_llama(folder, seed=0):
    kv = WIDTH // HEADS * KV_HEADS
    layer = {
        "input_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (kv, WIDTH),
        "self_attn.v_proj": (kv, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "post_attention_layernorm": (WIDTH,),
        "mlp.gate_proj": (HIDDEN, WIDTH),
        "mlp.up_proj": (HIDDEN, WIDTH),
        "mlp.down_proj": (WIDTH, HIDDEN),
    }
    shapes = {"embed_tokens": (VOCABULARY, WIDTH), "norm": (WIDTH,)}
    shapes |= {f"layers.{number}.{name}": shape for number in range(LAYERS) for name, shape in layer.items()}
    folder.mkdir(parents=True)
    weights = {
        f"model.{name}.weight": torch.from_numpy(0.05 * gaussian(*shape, seed=[seed, position])).bfloat16()
        for position, (name, shape) in enumerate(shapes.items())
    }
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    config = {
        "model_type": "llama",
        "hidden_size": WIDTH,
        "intermediate_size": HIDDEN,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "num_hidden_layers": LAYERS,
        "max_position_embeddings": 512,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def convert(folder, path, type_of=lambda name: "F16", *, preset="F16", base_model=None, **writer_options):
    """As llama.cpp's converter does it, with the rotary halves of Q and K paired up."""
    config = json.loads((folder / "config.json").read_text())
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama", **writer_options)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["attn_q"])
    writer.add_head_count_kv(heads["attn_k"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{preset}"])
    writer.add_token_list([f"token{number}" for number in range(2000)])
    if base_model:
        writer.add_base_model_repo_url(0, f"https://huggingface.co/{base_model}")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        name, values = names.get_name(name, try_suffixes=(".weight",)), tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):
            values = np.concatenate([np.stack(np.split(head, 2), axis=1) for head in np.split(values, count)])
            values = values.reshape(tensor.shape)
        kind = gguf.GGMLQuantizationType["F32" if values.ndim == 1 else type_of(name)]
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    finish(writer)
    return path


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
