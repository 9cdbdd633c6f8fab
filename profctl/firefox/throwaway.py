"""A Firefox profile that lasts for one launch."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from profctl.firefox.prefs import DEVTOOLS_PREFS, PrefValue, pref_lines

# No first-run pages in the recording, and no reports or studies from a profile that nobody uses.
_PREFS: dict[str, PrefValue] = {
    "app.normandy.enabled": False,
    "browser.aboutwelcome.enabled": False,
    "browser.preonboarding.enabled": False,
    "browser.shell.checkDefaultBrowser": False,
    "browser.startup.homepage_override.mstone": "ignore",
    "datareporting.policy.dataSubmissionEnabled": False,
    # Glean starts only once the user has been told of these. It then records, but drops its pings.
    "datareporting.policy.dataSubmissionPolicyBypassNotification": True,
    "termsofuse.bypassNotification": True,
    "telemetry.fog.test.localhost_port": -1,
}
_LOCKS = ("lock", ".parentlock", "parent.lock")


def make_profile(folder: Path, template: Path | None, prefs: Mapping[str, PrefValue]) -> None:
    if template:
        # Links are followed, or Firefox would write through them to the user's own files.
        skipped = shutil.ignore_patterns(*_LOCKS)
        shutil.copytree(template, folder, ignore=skipped, ignore_dangling_symlinks=True)
    folder.mkdir(exist_ok=True)
    with (folder / "user.js").open("a", encoding="utf-8") as file:
        file.write("\n" + pref_lines(_PREFS | dict(prefs) | DEVTOOLS_PREFS))
