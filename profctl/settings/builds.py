"""Finds the table of a build: the binary's own where it may be read, else the catalogue's."""

from dataclasses import replace
from typing import TYPE_CHECKING

from profctl.errors import BadInput
from profctl.remarks import Remarks
from profctl.settings.catalogue import Build, catalogue_build, catalogue_versions, parse_version
from profctl.settings.platforms import Platform, host_platform

if TYPE_CHECKING:
    from profctl.firefox.install import Install
    from profctl.system.owner import Owner


def unknown_build(platform: Platform | None = None) -> Build:
    """Names are checked against the newest version, and its bits are not trusted."""
    return replace(catalogue_build(platform or host_platform()), source="assumed")


def installed_build(
    install: "Install", remarks: Remarks, owner: "Owner | None" = None, may_run: bool = True
) -> Build:
    from profctl.firefox.feature_table import feature_table

    if not install.version:
        return unknown_build()
    table = feature_table(install, owner, may_run)
    if not table:
        why = "did not print its features" if may_run else "is not the file that is running"
        remarks.note(f"{install.binary} {why}, so the catalogue is used.")
        return version_build(install.version, host_platform(), remarks)
    return Build(
        host_platform(),
        install.version,
        bits={name: row.bit for name, row in table.items()},
        left_out=frozenset(name for name, row in table.items() if not row.available),
        source="binary",
        summaries={name: row.summary for name, row in table.items()},
    )


def version_build(version: str, platform: Platform, remarks: Remarks) -> Build:
    build = catalogue_build(platform, version)
    if build.source == "assumed":
        known = ", ".join(map(str, catalogue_versions()))
        remarks.note(
            f"Firefox {build.major} is not in the catalogue ({known}), so the closest older "
            "table stands in. Its features and bits may differ."
        )
    return build


def named_build(name: str, platform: Platform | None, remarks: Remarks) -> Build:
    """For --firefox: a version, or a binary."""
    if version := parse_version(name):
        return version_build(version, platform or host_platform(), remarks)
    from profctl.firefox.install import find_install

    install = find_install(name)
    if install is None:
        raise BadInput(
            f"--firefox: '{name}' is neither a version nor a Firefox binary.",
            "Give a version such as 157, or the binary that is beside application.ini.",
        )
    build = installed_build(install, remarks)
    if platform in (None, build.platform):
        return build
    # The bits hold on every platform, but what this binary lacks says little about another.
    left_out = catalogue_build(build.platform, build.version).left_out
    source = "assumed" if build.source == "assumed" else "catalogue"
    return replace(build, platform=platform, left_out=left_out, source=source)  # type: ignore[arg-type]
