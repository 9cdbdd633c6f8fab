"""What to record. Every backend gets all of it and takes what it needs."""

from pydantic import BaseModel, ConfigDict, field_serializer

from profctl.settings.threads import ThreadFilter
from profctl.settings.values import SamplerChoice


class Settings(BaseModel):
    """Validated for one platform and Firefox version."""

    model_config = ConfigDict(frozen=True)

    features: frozenset[str]  # the features that are on
    threads: tuple[str, ...]  # the thread filters
    interval_ms: float = 1.0  # the time between samples
    # The buffer's size. The default is what a signal gives, so it suits every backend.
    buffer_bytes: int = 512 << 20
    sampler: SamplerChoice = "auto"  # the sampler's engine, as it was asked for
    logs: str = ""  # the MOZ_LOG modules

    @property
    def thread_filter(self) -> ThreadFilter:
        return ThreadFilter(self.threads)

    @field_serializer("features")
    def _in_order(self, features: frozenset[str]) -> list[str]:
        return sorted(features)
