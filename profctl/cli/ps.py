"""profctl ps"""

from typing import Any

from profctl.cli import options, output


def command(as_json: options.Json = False) -> None:
    """List the running Firefoxes.

    \b
    Examples:
      profctl ps
    """
    rows = _local_rows()
    if as_json:
        output.print_json({"processes": rows})
    elif not rows:
        output.remark("No Firefox of yours is running.")
    else:
        output.print_table(
            ("PID", "program", "recording", "backends", "profile"),
            [
                (
                    row["pid"],
                    f"{row['name']} {row['version']}",
                    "yes" if row["recording"] else "no",
                    ", ".join(row["backends"]),
                    row["profile"] or "",
                )
                for row in rows
            ],
            right=("PID",),
        )


def _local_rows() -> list[dict[str, Any]]:
    from profctl.host.gecko import running_geckos
    from profctl.model.builds import unknown_build
    from profctl.recording.facts import survey
    from profctl.recording.state import all_recordings

    recorded = [each.state.target for each in all_recordings()]
    rows = []
    for gecko in running_geckos():
        facts = survey(gecko.process, unknown_build())
        usable = [name for name, obstacle in facts.obstacles.items() if obstacle is None]
        rows.append(
            {
                "pid": gecko.process.pid,
                "name": gecko.install.name,
                "version": gecko.install.version,
                "binary": str(gecko.install.binary),
                "profile": str(folder) if (folder := gecko.profile_folder()) else None,
                "recording": gecko.process in recorded or bool(gecko.sampler_thread()),
                "backends": usable + ["sampler"] * any(each.allowed for each in facts.engines),
            }
        )
    return rows
