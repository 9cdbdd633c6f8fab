"""profctl doctor"""

from dataclasses import asdict

from profctl.cli import options, output
from profctl.system.waiting import DEFAULT_TIMEOUT


def command(
    pid: options.Pid = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    as_json: options.Json = False,
) -> None:
    """Check each backend, and show how to fix what is missing.

    It changes nothing, and exits 0 once the checks are made.

    \b
    Examples:
      profctl doctor
      profctl doctor 4242 --json
    """
    from profctl.firefox.gecko import running_geckos
    from profctl.recording.doctor import examine
    from profctl.recording.facts import label_of
    from profctl.recording.targets import find_target

    remarks = output.ShownRemarks()
    process = find_target(pid, remarks) if pid or running_geckos() else None
    if process is None:
        remarks.note("No Firefox of yours is running, so only this machine is checked.")
    checks = examine(process, timeout)
    if as_json:
        result = {"pid": process and process.pid, "checks": [asdict(each) for each in checks]}
        output.print_json(result | remarks.as_json())
        return
    if process:
        output.print_line(label_of(process))
    width = max(len(each.name) for each in checks)
    for each in checks:  # no table, so that a command is never broken across lines
        output.print_line(f"{'ok' if each.ok else 'NO'}  {each.name:<{width}}  {each.detail}")
        if not each.ok:
            output.print_line(f"    {'':<{width}}  {each.fix}")
