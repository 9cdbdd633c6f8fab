"""profctl mark"""

from typing import Annotated

import typer

from profctl.cli import options, output, results
from profctl.cli.android_flags import AndroidFlags
from profctl.cli.groups import expand_groups
from profctl.errors import BadInput
from profctl.system.waiting import DEFAULT_TIMEOUT


@expand_groups
def command(
    *,
    words: Annotated[
        list[str],
        typer.Argument(metavar="[PID] TEXT", help="The PID is not needed with one recording."),
    ],
    android: AndroidFlags,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    as_json: options.Json = False,
) -> None:
    """Put a marker on the timeline, now.

    \b
    Examples:
      profctl mark "clicked login"
      profctl mark 4242 "page loaded"
    """
    from profctl.recording.control import mark

    remarks = output.ShownRemarks()
    pid, text = _pid_and_text(words)
    wanted = android.app(pid, timeout) or pid
    state = mark(wanted, text, remarks, timeout)
    results.print_step("Marked", state, remarks, as_json, text=text)


def _pid_and_text(words: list[str]) -> tuple[int | None, str]:
    if len(words) == 1:
        return None, words[0]
    for pid, text in (words, words[::-1]) if len(words) == 2 else ():
        if pid.isascii() and pid.isdigit() and len(pid) < 10:
            return int(pid), text
    raise BadInput("The mark is more than one word.", "Put quotes around it.")
