"""The categories that profctl gives its own samples, so that the viewer shows their states."""

from profctl.profile.samples import State

RUNNING = "Running"
IN_KERNEL = "In the kernel"
RUNNABLE = "Waiting for a CPU"
STATE_CATEGORIES = {
    State.RUNNING: RUNNING,
    State.RUNNABLE: RUNNABLE,
    State.BLOCKED: "Blocked",
    State.IDLE: "Idle",
    State.UNKNOWN: "Other",
    State.WAITING: "Waiting",
}
