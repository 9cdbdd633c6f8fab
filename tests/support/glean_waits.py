"""A real Firefox whose main thread has to wait for Glean's dispatcher."""

from profctl.firefox.devtools_console import Console
from support.firefox import launch
from support.processes import profctl, until

# Glean starts, stores what it is given, and drops its pings.
PREFS = {
    "termsofuse.bypassNotification": True,
    "datareporting.policy.dataSubmissionPolicyBypassNotification": True,
    "datareporting.healthreport.uploadEnabled": True,
    "telemetry.fog.test.localhost_port": -1,
}
# Each call makes the dispatcher rewrite Glean's store.
FILL_QUEUE = "for (let i = 0; i < 400; i++) Glean.systemOs.libstdcxxVersion.set(`${Math.random()}`);"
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


def record(output):
    """Returns how long the main thread waited in its call, by its own clock."""
    with launch(157, devtools=True, prefs=PREFS) as firefox:
        until(lambda: "glean.mps" in firefox.thread_names(), "Glean to start")
        profctl("start", firefox.pid, "--threads", "GeckoMain,glean", "--sampler", "perf")
        with Console(str(firefox.socket), 60) as console:
            waited = console.call(WAIT_FOR_QUEUE)
        profctl("stop", firefox.pid, "-o", output)
    return {"waited": waited}
