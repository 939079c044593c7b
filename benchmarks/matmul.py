"""The CPU kernel against torch's fastest float matmul, on Llama 3 8B's up projection. Prints a Markdown table."""

import sys

from inspector import bench, engine, lab

SHAPE = (14336, 4096)
SCHEMES = ("Q4_0", "int4-g128", "int3-g64-asym", "int2-g64", "Q8_0")
LEAST_SPEEDUP = 2  # of Q4_0 at batch 1


def main() -> None:
    hardware = engine.hardware("cpu")
    print(f"{SHAPE[0]} × {SHAPE[1]} on {hardware.device}, torch {hardware.torch_version}\n")
    print("| Scheme | " + " | ".join(f"Batch {batch}" for batch in lab.BATCHES) + " |")
    print("|---" * (1 + len(lab.BATCHES)) + "|")
    speedups = {}
    for _, result in bench.run([SHAPE], SCHEMES, lab.BATCHES, hardware):
        if isinstance(result, Exception):
            raise result
        cells = (
            f"**{entry.speedup:.1f}×** ({entry.ms:.3g} ms; {entry.baseline.split()[-1]} {entry.baseline_ms:.3g})"
            for entry in result.latency
        )
        print(f"| {result.scheme} | {' | '.join(cells)} |", flush=True)
        speedups[result.scheme] = result.latency[0].speedup
    met = speedups["Q4_0"] >= LEAST_SPEEDUP
    print(f"\nTarget, Q4_0 {LEAST_SPEEDUP}× at batch 1: {'met' if met else 'missed'}")
    sys.exit(not met)


if __name__ == "__main__":
    main()
