"""Embeds Glean, offline. Prints "ready"; each line of input is a count of events to record."""

import sys
import tempfile
import time
from pathlib import Path

import glean
from glean import metrics

with tempfile.TemporaryDirectory() as folder:
    glean.Glean.initialize(
        application_id="profctl-test",
        application_version="1",
        upload_enabled=True,  # else nothing is recorded; the server is the discard port
        configuration=glean.Configuration(
            server_endpoint="http://127.0.0.1:9", allow_multiprocessing=False
        ),
        data_dir=Path(folder),
    )
    counter = metrics.CounterMetricType(
        metrics.CommonMetricData(
            category="test",
            name="clicks",
            send_in_pings=["metrics"],
            lifetime=metrics.Lifetime.PING,
            disabled=False,
        )
    )
    counter.add(1)
    counter.test_get_value()  # waits for the dispatcher
    print("ready", flush=True)
    for line in sys.stdin:
        for _ in range(int(line)):
            counter.add(1)
        asked = time.monotonic_ns()
        counter.test_get_value()
        print("waited", time.monotonic_ns() - asked)
        print("done", flush=True)
