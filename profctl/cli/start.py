"""profctl start"""

from profctl.cli import options, output, results
from profctl.cli.android_flags import AndroidFlags
from profctl.cli.groups import SettingFlags, expand_groups
from profctl.system.waiting import DEFAULT_TIMEOUT


@expand_groups
def command(
    *,
    pid: options.Pid = None,
    settings: SettingFlags,
    dry_run: options.DryRun = False,
    strict: options.Strict = False,
    restart: options.Restart = False,
    android: AndroidFlags,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    as_json: options.Json = False,
) -> None:
    """Start recording a running Firefox, or any other process.

    \b
    Examples:
      profctl start --threads glean.dispatcher,glean.init
      profctl start 4242 --preset graphics --interval 500us
      profctl start --features +unregisteredthreads --dry-run
    """
    from profctl.recording.start import prepare, start

    remarks = output.ShownRemarks()
    target = android.target(pid, remarks, timeout)
    if dry_run:
        plan = prepare(target, settings.layer(), remarks, timeout)
        results.print_plan(plan, target.pid, strict, remarks, as_json)
        return
    started = start(target, settings.layer(), remarks, timeout, strict, restart)
    plan = started.plan
    result = results.plan_json(plan, target.pid) | {"configuration": started.configuration}
    if as_json:
        output.print_json(result | remarks.as_json())
        return
    backends = results.backends_text(plan.backends, plan.engine)
    output.print_line(f"Recording {plan.facts.label} with {backends}.")
    results.print_settings(result)
    output.remark("`profctl stop` saves it.")
