"""The state of one recurrent layer, in elements. It does not grow with the context."""

from collections.abc import Callable

from parsers.kv_cache.families import State
from parsers.kv_cache.settings import Settings


def _mamba(settings: Settings) -> int:
    """The convolution's past inputs, and a state for each inner channel."""
    return (settings.size("ssm.conv_kernel") - 1 + settings.size("ssm.state_size")) * settings.size("ssm.inner_size")


def _mamba2(settings: Settings) -> int:
    """Each group's B and C pass through the convolution too. A gated delta net has the same shape."""
    channels = 2 * settings.number("ssm.group_count", 0) * settings.size("ssm.state_size")
    return _mamba(settings) + (settings.size("ssm.conv_kernel") - 1) * channels


def _rwkv(settings: Settings) -> int:
    """The shifted tokens, and a square matrix for each head."""
    rows = settings.number("token_shift_count", 2) + settings.size("wkv.head_size")
    return rows * settings.size("embedding_length")


def _convolution(settings: Settings) -> int:
    return (settings.size("shortconv.l_cache") - 1) * settings.size("embedding_length")


def _delta(settings: Settings) -> int:
    """The past inputs of the convolutions on Q, K and V, and a square matrix for each head."""
    size = settings.size("kda.head_dim")
    return (3 * (settings.size("ssm.conv_kernel") - 1) + size) * size * settings.size("attention.head_count")


ELEMENTS: dict[State, Callable[[Settings], int]] = {
    "mamba": _mamba,
    "mamba2": _mamba2,
    "rwkv": _rwkv,
    "convolution": _convolution,
    "delta": _delta,
}
