"""Small random models that transformers can run, with a tokenizer and a text for them."""

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = [f"w{number}" for number in range(60)]
TEXT = " ".join(np.random.default_rng(0).choice(WORDS, 120))


def saved(kind, folder, **settings):
    """A small random model of one of transformers' families, with a token for each of WORDS."""
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "vocab_size": 64, "pad_token_id": 0}
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **sizes | settings))
    model.save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return model.eval(), torch.tensor([tokenizer.encode(TEXT).ids])
