"""profctl start, and profctl record, which also waits and saves."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from profctl.cli import options, output
from profctl.cli.groups import SaveFlags, SettingFlags, TargetFlags
from profctl.cli.record import interruption, results

if TYPE_CHECKING:
    from profctl.recording.assembly import Saved, Saving
    from profctl.recording.backends.base import Target
    from profctl.recording.start import Started


@options.expand_groups
def start(
    *,
    settings: SettingFlags,
    dry_run: options.DryRun = False,
    strict: options.Strict = False,
    restart: options.Restart = False,
    which: TargetFlags,
    as_json: options.Json = False,
) -> None:
    """Start recording a running Firefox, or any other process.

    \b
    Examples:
      profctl start --threads glean.dispatcher,glean.init
      profctl start 4242 --preset graphics --interval 500us
      profctl start --features +unregisteredthreads --dry-run
    """
    from profctl.recording import start as starting

    remarks = output.ShownRemarks()
    target = which.target(remarks, exact=settings.backend == "sampler")
    if dry_run:
        plan = starting.prepare(target, settings.layer(), remarks, which.timeout)
        results.print_plan(plan, target.pid, strict, remarks, as_json)
        return
    started = starting.start(
        target, settings.layer(), remarks, which.timeout, strict, restart, given_pid=which.pid
    )
    plan = started.plan
    result = results.plan_json(plan, target.pid) | {"configuration": started.configuration}
    if as_json:
        output.print_json(result | remarks.as_json())
        return
    backends = results.backends_text(plan.backends, plan.engine)
    output.print_sentence(f"Recording {plan.facts.label} with {backends}.")
    # Wherever Firefox's own account differs, that was a warning just now.
    results.print_settings(result | {"configuration": None, "not_honoured": []})
    output.remark("`profctl stop` saves it.")


@options.expand_groups
def record(
    *,
    duration: options.Duration = None,
    settings: SettingFlags,
    save: SaveFlags,
    itt: options.Itt = False,
    dry_run: options.DryRun = False,
    strict: options.Strict = False,
    restart: options.Restart = False,
    which: TargetFlags,
    as_json: options.Json = False,
) -> None:
    """Start, wait for Ctrl-C or the duration, and save.

    \b
    Examples:
      profctl record --duration 5s --threads GeckoMain,glean
      profctl record 4242 -o scrolling.json.gz
    """
    from profctl.recording import start as starting

    remarks, timeout = output.ShownRemarks(), which.timeout
    saving = save.saving(remarks)
    saving.check()
    results.check_itt(itt)
    target = which.target(remarks, exact=settings.backend == "sampler")
    if dry_run:
        plan = starting.prepare(target, settings.layer(), remarks, timeout)
        results.print_plan(plan, target.pid, strict, remarks, as_json)
        return
    begin = partial(
        starting.start,
        target,
        settings.layer(),
        remarks,
        timeout,
        strict,
        restart and saving,
        given_pid=which.pid,
    )
    saved = record_until_told(target, begin, duration, saving, remarks, timeout)
    results.send_itt(itt, saved, remarks)
    results.print_saved(saved, save, remarks, as_json)


def record_until_told(
    target: "Target",
    begin: Callable[[], "Started"],
    duration: float | None,
    saving: "Saving",
    remarks: output.ShownRemarks,
    timeout: float,
) -> "Saved":
    from profctl.recording.control import wait_for_end
    from profctl.recording.stop import stop
    from profctl.recording.symbolication import symbolicate

    with interruption.deferred() as interrupted:
        started = begin()
        results.announce_recording(started.plan, duration)
        ended = results.counting_down(duration, interrupted, remarks)
        wait_for_end(target, started.claim, duration, ended)
        saved = stop(started.claim, replace(saving, servers=None), remarks, timeout)
    return symbolicate(saved, saving, remarks)  # Ctrl-C may end this at once
