"""The processors whose stacks are walked, by the kernel's names for them."""

from profctl.sampler.unwind import aarch64, x86_64

ARCHITECTURES = {"x86_64": x86_64.ARCHITECTURE, "aarch64": aarch64.ARCHITECTURE}
