"""profctl ps"""

from typing import Annotated

import typer

from profctl.cli import options, output
from profctl.system.waiting import DEFAULT_TIMEOUT


def command(
    android: Annotated[
        bool, typer.Option("--android", help="List the Gecko apps on an Android device.")
    ] = False,
    device: options.Device = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    as_json: options.Json = False,
) -> None:
    """List the running Firefoxes, and the backends that each allows.

    \b
    Examples:
      profctl ps
      profctl ps --android
    """
    from profctl.recording.listing import android_apps, local_firefoxes

    android = android or device is not None
    rows = android_apps(device, timeout) if android else local_firefoxes()
    if as_json:
        output.print_json({"processes": rows})
    elif not rows:
        output.remark(
            "No Gecko app is installed." if android else "No Firefox of yours is running."
        )
    else:
        last = "abi" if android else "profile"
        output.print_table(
            ("PID", "program", "recording", "backends", last),
            [
                (
                    row["pid"] or "-",
                    f"{row['name']} {row['version']}",
                    "yes" if row["recording"] else "no",
                    ", ".join(row["backends"]) or "-",
                    row[last] or "",
                )
                for row in rows
            ],
            right=("PID",),
        )
