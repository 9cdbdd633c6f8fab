"""Prints plans, recordings and saved files."""

import math
import shlex
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from profctl.cli import output
from profctl.cli.groups import SaveFlags
from profctl.settings.units import ENTRY_BYTES, format_bytes
from profctl.text import plural

if TYPE_CHECKING:
    from profctl.recording.assembly import Saved, SavedThread
    from profctl.recording.plan import Plan
    from profctl.recording.state import RecordingState

_MOST_NAMES = 6


def setting_rows(settings: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [
        ("features", ", ".join(settings["features"]) or "none"),
        ("threads", ", ".join(settings["threads"])),
        ("interval", f"{settings['interval_ms']:g} ms"),
        ("buffer", format_bytes(settings["buffer_bytes"])),
    ]
    return rows + ([("logs", settings["logs"])] if settings.get("logs") else [])


def backends_text(backends: list[str], engine: str | None) -> str:
    return " + ".join(f"{name} ({engine})" if name == "sampler" else name for name in backends)


def plan_json(plan: "Plan", pid: int | None) -> dict[str, Any]:
    return {
        "pid": pid,
        "target": plan.facts.label,
        "platform": str(plan.facts.build.platform),
        "backends": plan.backends,
        "sampler": plan.engine,
        "settings": plan.settings.model_dump(mode="json"),
        "origins": plan.resolved.origins,
        "configuration": plan.configuration,
        "not_honoured": plan.not_honoured,
    }


def print_plan(
    plan: "Plan",
    pid: int | None,
    strict: bool,
    remarks: output.ShownRemarks,
    as_json: bool,
    **more: Any,
) -> None:
    plan.announce(remarks, strict)
    result = plan_json(plan, pid) | more
    if as_json:
        output.print_json(result | remarks.as_json())
        return
    rows = setting_rows(result["settings"])
    rows += [("backend", plan.resolved.backend), ("sampler", plan.settings.sampler)]
    output.print_line(
        f"Would record {plan.facts.label} with {backends_text(plan.backends, plan.engine)}."
    )
    origins = plan.resolved.origins
    output.print_table(("setting", "value", "from"), [(*row, origins[row[0]]) for row in rows])


def print_saved(
    saved: "Saved", flags: SaveFlags, remarks: output.ShownRemarks, as_json: bool, **more: Any
) -> None:
    size = saved.path.stat().st_size
    if as_json:
        result = asdict(saved) | {"path": str(saved.path.absolute()), "bytes": size}
        output.print_json(result | more | remarks.as_json())
    else:
        label = "" if saved.complete else ", incomplete"
        summary = f"{format_bytes(size)}, {plural(len(saved.threads), 'thread')}{label}"
        output.print_sentence(f"Saved {saved.path} ({summary})")
        output.print_sentence(f"  {_thread_names(saved.threads)}")
        if not flags.open_viewer:
            file = shlex.quote(f"./{saved.path}" if str(saved.path)[0] == "-" else str(saved.path))
            output.print_line(f"Next: profctl report {file}")
            output.print_line(f"  or: profctl open {file}")
    if flags.open_viewer:
        from profctl.cli.read.open import show

        show(saved.path)


def _thread_names(threads: "list[SavedThread]") -> str:
    """The sampler's come first, since those were asked for by name."""
    ranked = sorted(threads, key=lambda thread: (thread.source == "firefox", -thread.samples))
    counts = Counter(thread.name for thread in ranked)
    names = [name if count == 1 else f"{name} ({count})" for name, count in counts.items()]
    rest = sum(list(counts.values())[_MOST_NAMES:])
    return ", ".join(names[:_MOST_NAMES]) + (f" and {rest:,} more" if rest else "")


def print_step(
    done: str, state: "RecordingState", remarks: output.ShownRemarks, as_json: bool, **more: Any
) -> None:
    result = {"pid": state.target.pid, "target": state.label, "paused": state.paused, **more}
    line = f"{done} the recording of {state.label}."
    output.print_result(as_json, result | remarks.as_json(), line)


def print_settings(result: dict[str, Any]) -> None:
    """What was asked for, and under it what is really in force where that is known to differ."""
    rows = setting_rows(result["settings"]) if result["settings"] else []
    if configuration := result["configuration"]:  # Firefox's own account
        parts = [
            ", ".join(configuration["features"]) or "no features",
            f"threads {', '.join(configuration['threads'])}",
            f"{configuration['interval']:g} ms",
            format_bytes(configuration["capacity"] * ENTRY_BYTES),
        ]
        rows.append(("Firefox has", "; ".join(parts)))
    rows += [("not honoured", sentence) for sentence in result["not_honoured"]]
    if rows:
        output.print_table(("", ""), [(f"  {name}", value) for name, value in rows])


def announce_recording(plan: "Plan", duration: float | None) -> None:
    span = f" for {duration:g} s" if duration else ""
    backends = backends_text(plan.backends, plan.engine)
    output.remark(f"Recording {plan.facts.label} with {backends}{span}. Ctrl-C saves.")


def counting_down(
    duration: float | None, interrupted: Callable[[], bool], remarks: output.ShownRemarks
) -> Callable[[], bool]:
    """`interrupted`, which also shows the time on a terminal whenever a wait asks it."""
    began = time.monotonic()

    def show_and_ask() -> bool:
        passed = time.monotonic() - began
        if duration:
            remarks.tick(f"{max(0, math.ceil(duration - passed))} s left")
        else:
            remarks.tick(f"{passed:.0f} s so far")
        return interrupted()

    return show_and_ask


def check_itt(wanted: bool) -> tuple[str, ...]:
    """Gives the names of the variables that a launched Firefox must not inherit."""
    if not wanted:
        return ()
    from profctl.workflows.vtune import itt

    itt.require_collector()
    return itt.COLLECTOR_VARIABLES


def send_itt(wanted: bool, saved: "Saved", remarks: output.ShownRemarks) -> None:
    if wanted:
        from profctl.formats.files import load
        from profctl.workflows.vtune import itt

        count = itt.send(load(saved.path, remarks), remarks)
        remarks.note(f"Sent {plural(count, 'marker')} to the ITT collector.")
