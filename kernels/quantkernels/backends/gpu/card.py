"""What the kernels and their tilings depend on in a GPU."""

from typing import NamedTuple

import torch


class Card(NamedTuple):
    arch: str  # sm_90, gfx942
    multiprocessors: int
    shared_bytes: int  # the most shared memory that one program can have

    @classmethod
    def current(cls) -> "Card":
        import triton

        driver, index = triton.runtime.driver.active, torch.cuda.current_device()
        target, properties = driver.get_current_target(), driver.utils.get_device_properties(index)
        arch = f"sm_{target.arch}" if target.backend == "cuda" else target.arch
        return cls(arch, properties["multiprocessor_count"], properties["max_shared_mem"])

    @property
    def is_nvidia(self) -> bool:
        return self.arch.startswith("sm_")

    @property
    def has_tensor_cores(self) -> bool:
        """That Triton can use. A T4 has some, but Triton compiles `tl.dot` to scalar code before sm_80."""
        return not self.is_nvidia or int(self.arch.removeprefix("sm_")) >= 80

    @property
    def has_wgmma(self) -> bool:
        return self.arch == "sm_90"

    @property
    def k_width(self) -> int:
        """How many neighbouring float16 weights Triton gives a thread for `tl.dot`."""
        return 2 if self.has_wgmma else 4


# The cards that the kernels are compiled for in the tests, from their makers' data sheets.
KNOWN = {
    "T4": Card("sm_75", 40, 64 << 10),
    "A100": Card("sm_80", 108, 163 << 10),
    "H100": Card("sm_90", 132, 227 << 10),
    "RTX PRO 6000": Card("sm_120", 188, 99 << 10),
    "MI300X": Card("gfx942", 304, 64 << 10),
}
