"""profctl record"""

from profctl.cli import interruption, options, output, results
from profctl.cli.groups import SaveFlags, SettingFlags, expand_groups
from profctl.host.waiting import DEFAULT_TIMEOUT


@expand_groups
def command(
    *,
    pid: options.Pid = None,
    duration: options.Duration = None,
    settings: SettingFlags,
    save: SaveFlags,
    itt: options.Itt = False,
    dry_run: options.DryRun = False,
    strict: options.Strict = False,
    restart: options.Restart = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    as_json: options.Json = False,
) -> None:
    """Start, wait for Ctrl-C or the duration, and save.

    \b
    Examples:
      profctl record --duration 5s --threads GeckoMain,glean
      profctl record 4242 -o scrolling.json.gz
    """
    from profctl.recording.control import wait_for_end
    from profctl.recording.start import prepare, start
    from profctl.recording.stop import stop
    from profctl.recording.targets import find_target

    remarks = output.ShownRemarks()
    saving = save.saving()
    saving.check()
    results.check_itt(itt)
    target = find_target(pid, remarks)
    if dry_run:
        plan = prepare(target, settings.layer(), remarks)
        plan.announce(remarks, strict)
        results.print_plan(plan, target.pid, remarks, as_json)
        return
    with interruption.deferred() as interrupted:
        started = start(target, settings.layer(), remarks, timeout, strict, restart)
        results.announce_recording(started.plan, duration)
        wait_for_end(target, started.folder, duration, interrupted)
        saved = stop(started.folder, saving, remarks, timeout)
    results.send_itt(itt, saved, remarks)
    results.print_saved(saved, save, remarks, as_json)
