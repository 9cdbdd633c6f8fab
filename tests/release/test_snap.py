"""Firefox as a confined snap, under a real snapd in a guest. One session serves all these tests."""

import json
import tempfile
from pathlib import Path

import pytest

from support import snapd_guest
from support.firefox import OFFLINE_PREFS, write_prefs
from support.guest import CHECKOUT
from support.saved import SavedProfile

pytestmark = pytest.mark.timeout(3600)
SESSION = f"""
    mkdir /opt/checkout
    cd /host{CHECKOUT}
    cp -r profctl features completions tests/programs/snap_session.sh /opt/checkout
    chown -R tester /opt/checkout
    echo /opt/checkout >/usr/local/lib/python3.13/dist-packages/checkout.pth
    runuser -u tester -- env XDG_RUNTIME_DIR=/run/user/1000 \\
        systemd-run --user --pipe /opt/checkout/snap_session.sh
"""


@pytest.fixture(scope="module")
def out():
    if not (snapd_guest.FOLDER / ".installed").exists():
        pytest.skip("the guest with snapd is built by `scripts/setup --release`, as root")
    with tempfile.TemporaryDirectory() as folder:
        write_prefs(Path(folder), OFFLINE_PREFS)
        print(snapd_guest.run(SESSION, Path(folder), timeout=3500))
        yield Path(folder)


def result(out, name):
    assert (out / f"{name}.status").read_text() == "0\n", (out / f"{name}.err").read_text()
    return json.loads((out / f"{name}.json").read_text())


def test_setup_finds_the_legacy_profile(out):
    own = "/home/tester/snap/firefox/common/.mozilla/firefox/own"
    assert result(out, "setup")["profile"] == own


@pytest.mark.parametrize("name", ["run", "run-sudo", "stop", "stop-sudo"])
def test_a_recording_has_gleans_dispatcher_and_exact_settings(out, name):
    assert result(out, name)["complete"]
    saved = SavedProfile(out / f"{name}.gz")
    assert (saved.names, saved.meta["interval"]) == ({"GeckoMain", "glean.dispatcher"}, 100)


def test_perf_attaches_again_behind_snap_confine(out):
    notes = SavedProfile(out / "run-sudo.gz").thread("glean.dispatcher")["profctl"]
    assert notes["engine"] == "perf" and notes["cpuMs"] > 0


@pytest.mark.parametrize("name", ["start", "start-sudo"])
def test_a_running_snap_opens_a_server(out, name):
    assert result(out, name)["backends"] == ["devtools", "sampler"]


def test_a_refused_signal_is_explained_and_the_way_round_works(out):
    assert (out / "refused.status").read_text() == "1\n"
    assert "systemd-run --user" in (out / "refused.err").read_text()
    assert result(out, "status")["recordings"] == []
    assert result(out, "way-round")["backends"] == ["signal"]
