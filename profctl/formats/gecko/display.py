"""How the viewer shows what profctl adds to a profile: its categories and types of marker."""

from typing import Any

from profctl.profile.categories import IN_KERNEL, RUNNABLE, RUNNING

# Firefox has the first three too, in these colours.
CATEGORY_COLORS = {"Idle": "transparent", "Other": "grey", "Blocked": "lightblue"}
CATEGORY_COLORS |= {RUNNING: "green", IN_KERNEL: "orange", RUNNABLE: "yellow", "Waiting": "purple"}


def _schema(
    name: str, detail: str, fields: dict[str, tuple[str, str]], is_overview: bool
) -> dict[str, Any]:
    """Each of `fields` has a label and a format."""
    display = ["marker-chart", "marker-table"]
    if is_overview:
        display.append("timeline-overview")
    return {
        "name": name,
        "chartLabel": detail,
        "tableLabel": detail,
        "tooltipLabel": f"{{marker.name}}: {detail}",
        "display": display,
        "data": [
            {"key": key, "label": label, "format": kind, "searchable": kind == "string"}
            for key, (label, kind) in fields.items()
        ],
    }


_SCHEMAS = [
    _schema(
        "ThreadRun",
        "{marker.data.cpu} of CPU",
        {"cpu": ("CPU time", "duration"), "runs": ("Runs merged here", "integer")},
        is_overview=True,
    ),
    _schema(
        "LostSamples",
        "{marker.data.count} samples lost",
        {"count": ("Lost in all threads", "integer")},
        is_overview=True,
    ),
    _schema(
        "WaitedFor",
        "{marker.data.by} waited until this thread woke it",
        {"by": ("Thread", "string"), "tid": ("Its id", "integer")},
        is_overview=False,
    ),
    _schema("Text", "{marker.data.name}", {"name": ("Details", "string")}, is_overview=False),
]
MARKER_SCHEMAS = {schema["name"]: schema for schema in _SCHEMAS}
