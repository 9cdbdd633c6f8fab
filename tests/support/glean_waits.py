"""A real Firefox whose main thread has to wait for Glean's dispatcher."""

import subprocess
from pathlib import Path

import psutil

from profctl.firefox.devtools_console import Console
from profctl.system import procfs
from support.firefox import DEVTOOLS_PREFS, OFFLINE_PREFS, machine_to_itself, write_prefs
from support.processes import PROFCTL, running, until
from support.tools import firefox_binary

# Glean starts, stores what it is given, and drops its pings.
PREFS = {
    "termsofuse.bypassNotification": True,
    "datareporting.policy.dataSubmissionPolicyBypassNotification": True,
    "datareporting.healthreport.uploadEnabled": True,
    "telemetry.fog.test.localhost_port": -1,
}
# Each call makes the dispatcher rewrite Glean's store.
FILL_QUEUE = "for (let i = 0; i < 400; i++) Glean.systemOs.libstdcxxVersion.set(`${i}`);"
WAIT_FOR_QUEUE = f"""() => {{
    {FILL_QUEUE}
    const start = Date.now();
    Glean.systemOs.libstdcxxVersion.testGetValue();
    return Date.now() - start;
}}"""
# The observer runs just before Glean is told to shut down.
QUIT = f"""() => {{
    Services.obs.addObserver(() => {{ {FILL_QUEUE} }}, "xpcom-will-shutdown");
    Services.tm.dispatchToMainThread(() => Services.startup.quit(Ci.nsIAppStartup.eForceQuit));
}}"""


def has_started_glean(launch):
    family = psutil.Process(launch.pid).children(recursive=True)
    return any("glean.mps" in procfs.thread_names(each.pid).values() for each in family)


def record(output, engine):
    """Returns how long the main thread waited in its call, by its own clock."""
    profile, socket = Path("profile").absolute(), Path("socket").absolute()
    write_prefs(profile, OFFLINE_PREFS | DEVTOOLS_PREFS | PREFS)
    settings = ["--threads", "glean.dispatcher", "--features", "js,stackwalk", "--interval", "10ms"]
    firefox = [firefox_binary(157), "--headless", "--profile", profile]
    command = [*PROFCTL, "run", *settings, "--sampler", engine, "-o", output, "--", *firefox]
    command += ["--start-debugger-server", socket]
    with machine_to_itself(), running(command, handshake=False, stderr=subprocess.DEVNULL) as run:
        until(lambda: has_started_glean(run), "Glean to start", 120)
        with Console(str(socket), 60) as console:
            waited = console.call(WAIT_FOR_QUEUE)
            console.call(QUIT)
        assert run.wait() == 0
    return {"waited": waited}
