"""The examples on the start page."""

from typing import NamedTuple

from inspector.opening import SYNTHETIC_SOURCE
from views import palette


class Example(NamedTuple):
    title: str
    source: str
    description: str
    bits: tuple[int, ...]  # a hint of what its map looks like

    @property
    def colours(self) -> list[str]:
        return [palette.of_bits(bits) for bits in self.bits]


EXAMPLES = (
    Example(
        "Synthetic mixture of experts",
        SYNTHETIC_SOURCE,
        "A made-up model from 2 to 8 bits. Generated here, so it works offline.",
        (8, 6, 5, 4, 3, 2, 2, 3, 4, 5, 6, 8),
    ),
    Example(
        "SmolLM2 135M",
        "hf:HuggingFaceTB/SmolLM2-135M-Instruct",
        "Real BF16 weights, small enough to try every scheme in the Lab.",
        (16,) * 12,
    ),
    Example("GPT-2", "hf:openai-community/gpt2", "Fused, transposed matrices with famous outliers.", (32,) * 12),
    Example("Whisper tiny", "hf:openai/whisper-tiny", "Two towers: an encoder and a decoder.", (32,) * 8),
)
