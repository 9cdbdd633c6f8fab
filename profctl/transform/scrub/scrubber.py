"""All that scrubbing one profile needs, whatever its format."""

from collections.abc import Iterable

from profctl.transform.scrub.fields import FieldScrubber
from profctl.transform.scrub.frames import FrameScrubber
from profctl.transform.scrub.markers import MarkerScrubber
from profctl.transform.scrub.meta import MetaScrubber
from profctl.transform.scrub.texts import TextScrubber


class Scrubber:
    """Its members share one set of pseudonyms."""

    def __init__(self, kept_hosts: Iterable[str]) -> None:
        self.texts = TextScrubber(kept_hosts)
        self.fields = FieldScrubber(self.texts)
        self.frames = FrameScrubber(self.texts)
        self.markers = MarkerScrubber(self.texts, self.fields)
        self.meta = MetaScrubber(self.texts, self.fields).meta
