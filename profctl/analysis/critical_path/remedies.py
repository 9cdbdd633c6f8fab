"""How to record what a step lacks. Nothing is advised that the recording already had."""

from profctl.analysis.critical_path.links import Link
from profctl.profile.provenance import Provenance
from profctl.profile.view import ProfileView
from profctl.settings.threads import MAIN_THREAD, pool_name


class Remedies:
    def __init__(self, profile: ProfileView) -> None:
        noted = profile.provenance or Provenance()
        is_firefox = any(t.name == MAIN_THREAD for t in [*profile.threads, *profile.unchosen])
        self._can_record = is_firefox or profile.provenance is not None
        self._lacks_messages = is_firefox and not profile.has_feature("ipcmessages")
        self._lacks_stacks = profile.has_feature("nostacksampling")
        self._has_sampler = "sampler" in noted.backends
        self._is_privileged = noted.sampler_privileged
        self._has_all_threads = "*" in noted.settings.get("threads", ())

    def of(self, link: Link) -> str | None:
        """None if profctl knows no way to see more, as in a file from another profiler."""
        if link.missing == "time":
            return "The thread was not being recorded then."
        if not self._can_record:
            return None
        match link.missing:
            case "waker":
                return self._for_waker()
            case "thread":
                return self._for_thread(link)
            case "stack" if self._lacks_stacks:
                return "Record without the feature nostacksampling."
            case "stack":
                return "Run `profctl symbolicate`, or record with a shorter --interval."
        return None

    def _for_waker(self) -> str | None:
        ways = []
        if self._lacks_messages:
            ways.append("with --features +ipcmessages")
        if not self._is_privileged:
            ways.append("with --sudo" if self._has_sampler else "on Linux with --sudo")
        return f"Record {', and '.join(ways)}." if ways else None

    def _for_thread(self, link: Link) -> str | None:
        if self._lacks_messages and not (link.object or link.waker):
            return "Record with --features +ipcmessages."
        if self._has_all_threads:
            return None
        if link.waker:
            return f"Add '{pool_name(link.waker.name)}' to --threads when you record."
        return "Record the thread that sent it too, as --threads '*' does."
