from pathlib import Path

import pytest

from profctl.firefox.program import identify


@pytest.mark.parametrize(
    ("name", "text", "is_firefox", "takes_flags"),
    [
        ("browser", '#!/bin/sh\nexec "$FIREFOX" "$@"', True, True),
        ("browser", '#!/usr/bin/env bash\nexec "$DIR/firefox" --headless', True, False),
        ("mach", "#!/usr/bin/env python3\n", True, False),
        ("tool", '#!/bin/sh\n# as in Firefox\ncat "$@" # or firefox', False, False),
        ("test_firefox.py", "#!/usr/bin/env python3\nprint('firefox $@')", False, False),
    ],
)
def test_a_mention_is_not_a_wrapper(name, text, is_firefox, takes_flags):
    Path(name).write_text(text)
    Path(name).chmod(0o755)
    program = identify([f"./{name}"])
    assert (program.is_firefox, program.takes_flags) == (is_firefox, takes_flags)


def test_a_launch_names_a_backend_that_it_cannot_use(cli, monkeypatch):
    monkeypatch.setenv("PROFCTL_BACKEND", "signal")
    assert "PROFCTL_BACKEND" in cli("run", "--dry-run", "--strict", "--", "true", expect=1).stderr
