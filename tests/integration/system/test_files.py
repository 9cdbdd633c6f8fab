import os
import subprocess
import sys

from support.processes import running

WRITER = """
from pathlib import Path
from profctl.system.files import atomic_write
with atomic_write(Path("saved")) as file:
    file.write(bytes(100_000))
    print("ready", flush=True)
    input()
"""
LISTS_AT_EACH_STEP = """
import os, sys
steps = ("os.link", "os.rename", "os.remove")
sys.addaudithook(lambda event, _: event in steps and print(*os.listdir()))
"""


def test_a_kill_while_saving_leaves_no_file():
    with running([sys.executable, "-c", WRITER]) as writer:
        writer.kill()
    assert os.listdir() == []


def test_a_new_file_never_has_another_name():
    program = LISTS_AT_EACH_STEP + WRITER
    done = subprocess.run([sys.executable, "-c", program], input=b"\n", capture_output=True)
    assert set(done.stdout.split()) == {b"ready", b"saved"}
