"""What to record. Every backend gets all of it and takes what it needs."""

from pydantic import BaseModel, ConfigDict, field_serializer

from profctl.settings.threads import ThreadFilter
from profctl.settings.values import SamplerChoice


class Settings(BaseModel):
    """Validated for one platform and Firefox version."""

    model_config = ConfigDict(frozen=True)

    features: frozenset[str]
    threads: tuple[str, ...]
    interval_ms: float = 1.0
    buffer_bytes: int = 512 << 20  # what a signal gives, so the default suits every backend
    sampler: SamplerChoice = "auto"
    logs: str = ""  # MOZ_LOG modules

    @property
    def thread_filter(self) -> ThreadFilter:
        return ThreadFilter(self.threads)

    @field_serializer("features")
    def _in_order(self, features: frozenset[str]) -> list[str]:
        return sorted(features)
