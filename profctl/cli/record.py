"""profctl record"""

from functools import partial

from profctl.cli import options, output, results
from profctl.cli.android_flags import AndroidFlags
from profctl.cli.groups import SaveFlags, SettingFlags, expand_groups
from profctl.cli.timed import record_until_told
from profctl.system.waiting import DEFAULT_TIMEOUT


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
    android: AndroidFlags,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    as_json: options.Json = False,
) -> None:
    """Start, wait for Ctrl-C or the duration, and save.

    \b
    Examples:
      profctl record --duration 5s --threads GeckoMain,glean
      profctl record 4242 -o scrolling.json.gz
    """
    from profctl.recording.start import prepare, start

    remarks = output.ShownRemarks()
    saving = save.saving()
    saving.check()
    results.check_itt(itt)
    target = android.target(pid, remarks, timeout)
    if dry_run:
        plan = prepare(target, settings.layer(), remarks, timeout)
        results.print_plan(plan, target.pid, strict, remarks, as_json)
        return
    begin = partial(start, target, settings.layer(), remarks, timeout, strict, restart)
    saved = record_until_told(target, begin, duration, saving, remarks, timeout)
    results.send_itt(itt, saved, remarks)
    results.print_saved(saved, save, remarks, as_json)
