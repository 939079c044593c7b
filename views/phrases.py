"""Figures in words, the same on the page and in the terminal."""

from collections.abc import Sequence

from inspector.lab import LabReport, Latency, SchemeResult
from parsers.catalogue import MAIN_TOWER, Basis, Catalogue, Shape, Tensor, Totals
from parsers.wording import byte_size, counted, listed, shortened

LATENCY_CAVEAT = "Latency is that of Quantscope's own kernel on this one matrix, not of a serving engine."
PARENT_CAVEAT = "The metadata suggests that source. For a fine-tune it may be the parent, whose weights differ."
WEIGHTS_KINDS = {"real": "real weights", "dequantized": "dequantized weights", "stand-in": "stand-in weights"}


def bpw(value: float | None, basis: Basis = "exact") -> str:
    if value is None:
        return "unknown" if basis == "unknown" else "–"
    return f"{'≈' if basis == 'estimated' else ''}{value:.2f}"


def size(value: int | None, basis: Basis = "exact") -> str:
    return ("≈" if basis == "estimated" and value is not None else "") + byte_size(value)


def amounts(totals: Totals) -> str:
    return f"{size(totals.bytes, totals.basis)} · {bpw(totals.bpw, totals.basis)} BPW"


def shape(axes: Shape | None) -> str:
    return "unknown" if axes is None else " × ".join(map(str, axes)) or "scalar"


def exact(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}"


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def error(value: float | None) -> str:
    return "–" if value is None else f"{value:.2%}"


def milliseconds(value: float) -> str:
    return f"{value * 1000:.3g} µs" if value < 0.9995 else f"{value:,.0f} ms" if value >= 99.95 else f"{value:.3g} ms"


def subtitle(catalogue: Catalogue) -> str:
    model = catalogue.architecture
    experts = counted(model.experts, "expert") if model.experts else None
    if experts and isinstance(model.active_experts, int):
        experts += f", {model.active_experts} active"
    facts = (catalogue.format, catalogue.preset, model.name, model.layers and counted(model.layers, "layer"), experts)
    return " · ".join(str(fact) for fact in facts if fact)


def place(tensor: Tensor) -> str:
    words = (
        tensor.tower if tensor.tower != MAIN_TOWER else None,
        "outside the layers" if tensor.layer is None else f"layer {tensor.layer}",
        None if tensor.expert is None else f"expert {tensor.expert}",
    )
    return " · ".join(filter(None, words))


def whereabouts(tensors: Sequence[Tensor]) -> str:
    """`ffn_gate and ffn_up, layers 15–28`."""
    roles = list(dict.fromkeys(shortened(tensor.role, 24) for tensor in tensors))
    if len(roles) > 2:
        return f"{counted(len(tensors), 'tensor')} in {len(roles)} roles"
    layers = sorted({tensor.layer for tensor in tensors if tensor.layer is not None})
    if len(layers) < 2:
        return listed(roles) + "".join(f", layer {layer}" for layer in layers)
    unbroken = layers[-1] - layers[0] == len(layers) - 1
    return f"{listed(roles)}, {f'layers {layers[0]}–{layers[-1]}' if unbroken else f'in {len(layers)} layers'}"


def outcome(latency: Latency) -> str:
    """`faster`, `slower`, or `level` within 5%."""
    return "faster" if latency.speedup >= 1.05 else "slower" if latency.speedup <= 1 / 1.05 else "level"


def speed(latency: Latency) -> str:
    if outcome(latency) == "level":
        return "about as fast"
    return f"{max(latency.speedup, 1 / latency.speedup):.1f}× {outcome(latency)}"


def verdict(result: SchemeResult) -> str:
    if not result.latency:
        return f"{result.scheme} was not timed."
    speeds = listed([f"{speed(entry)} at batch {entry.batch}" for entry in result.latency], len(result.latency))
    return f"Against the fastest float matmul on {result.device}, {result.scheme} is {speeds}."


def method_notes(results: Sequence[SchemeResult]) -> list[str]:
    """What ran, each fact once."""
    notes = [note for result in results for note in result.notes]
    notes += [f"The {result.backend} backend: {result.arithmetic}." for result in results]
    notes += [LATENCY_CAVEAT for result in results if result.latency]
    return list(dict.fromkeys(notes))


def lab_notes(report: LabReport) -> list[str]:
    errors = ["An error is ‖x − x̂‖ ÷ ‖x‖. Outputs are for seeded Gaussian activations."] if report.results else []
    return [*report.notes, *errors, *method_notes(report.results)]
