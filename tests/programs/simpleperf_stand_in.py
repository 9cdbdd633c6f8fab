"""`simpleperf_stand_in.py FOLDER ARGS`: simpleperf for the stand-in device, made of Linux's perf.

Its flags, messages and records follow cmd_record.cpp, environment.cpp and cmd_report_sample.cpp in
Android's system/extras. It walks frame pointers, where the real one reads unwind tables.
"""

import argparse
import fcntl
import functools
import os
import re
import signal
import struct
import subprocess
import sys
from pathlib import Path

FOLDER, COMMAND, *WORDS = sys.argv[1:]
ANDROID_13 = 33  # the first whose trace says when a thread got a CPU again
SAMPLE = re.compile(r"(.*?) +(\d+)/(\d+) +(\d+)\.(\d{9}): +(?:(\d+) +([\w-]+)\S*|\w+_SWITCH (\w+))")
FRAME = re.compile(r"\s+([0-9a-f]+) (.*) \((.*)\)$")


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def fail(text):
    sys.exit(f"simpleperf E cmd_record.cpp:1] {text}")


def parse(valued, switches):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in valued.split():
        parser.add_argument(flag)
    for flag in switches.split():
        parser.add_argument(flag, action="store_true")
    return parser.parse_args(WORDS)


def app_pids(package):
    return re.findall(rf"(\d+) {package}\b", ask("ps", "-A", "-o", "PID,NAME"))


def record(attempts=10):
    given = parse("--app -c -e --clockid --size-limit --start_profiling_fd -o", "-g --trace-offcpu")
    ask("setprop", "debug.perf_event_max_sample_rate", "100000")
    ask("setprop", "debug.perf_cpu_time_max_percent", "25")
    ask("setprop", "debug.perf_event_mlock_kb", "32800")
    ask("setprop", "security.perf_harden", "0")
    if ask("getprop", "profileable").strip() != "yes":
        fail(f"Package {given.app} doesn't exist or isn't debuggable/profileable.")
    # Without root, every run writes the same file in the app's own folder first.
    lock = os.open(f"{FOLDER}/perf.data", os.O_CREAT)
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    signalled = []  # while it waits for the app, it does not listen
    signal.signal(signal.SIGTERM, lambda *_: signalled.append(True))
    if not app_pids(given.app):
        print(f"simpleperf I environment.cpp:1] Waiting for process of app {given.app}", flush=True)
    while not (pids := app_pids(given.app)):
        pass
    if signalled:
        return
    Path(f"{given.o}.pids").write_text(" ".join(pids))
    (orders, order), (answer, answers) = os.pipe(), os.pipe()
    command = ["perf", "record", "-q", "-B", "-N", "-m1024", "-p", ",".join(pids), "-o", given.o]
    command += ["-e", f"{given.e}/period={given.c}/", "-k", given.clockid, *["-g"] * given.g]
    if given.trace_offcpu:
        command += ["-e", "context-switches/period=1/"]
        if int(ask("getprop", "ro.build.version.sdk")) >= ANDROID_13:
            command.append("--switch-events")
    command += ["--no-bpf-event", "-D", "-1", "--control", f"fd:{orders},{answers}"]
    perf = subprocess.Popen(command, pass_fds=(orders, answers))
    signal.signal(signal.SIGTERM, lambda *_: perf.send_signal(signal.SIGINT))
    os.close(answers)
    os.write(order, b"enable\n")
    if not os.read(answer, 10):
        if attempts:  # perf gives up if a thread ends while it begins, which simpleperf skips
            perf.wait()
            os.close(lock)
            record(attempts - 1)
            return
        fail("failed to open perf event file for event_type cpu-clock: Permission denied")
    os.write(int(given.start_profiling_fd), b"STARTED")
    perf.wait()
    print("simpleperf I cmd_record.cpp:1] Samples recorded: 1. Samples lost: 0.", flush=True)


def varint(value):
    value &= (1 << 64) - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def message(*fields):
    return b"".join(
        varint(key << 3) + varint(value)
        if isinstance(value, int)
        else varint(key << 3 | 2) + varint(len(value)) + value
        for key, value in fields
    )


@functools.cache
def segments(path):
    """Each one's offset in the file and its address."""
    listing = subprocess.run(["readelf", "-lW", path], capture_output=True, text=True).stdout
    return [(int(a, 16), int(b, 16)) for a, b in re.findall(r"LOAD +(\w+) (\w+)", listing)]


def report_sample():
    switches = "--protobuf --show-callchain --remove-unknown-kernel-symbols"
    given = parse("-i -o --remove-gaps", switches)
    pids, files, threads = Path(f"{given.i}.pids").read_text().split(), {}, {}
    # perf's clock ignores the time namespace that is this device's.
    shift = int(Path("/proc/self/timens_offsets").read_text().split()[1]) * 10**9

    @functools.cache
    def entry(line, is_caller):
        offset, symbol, path = FRAME.match(line).groups()
        start, address = max([s for s in segments(path) if s[0] <= int(offset, 16)] or [(0, 0)])
        number, symbols = files.setdefault(path, (len(files), {}))
        index = -1 if symbol == "[unknown]" else symbols.setdefault(symbol, len(symbols))
        address += int(offset, 16) - start - is_caller
        return message((3, message((1, address), (2, number), (3, index))))

    records = [(5, message((1, b"cpu-clock"), (1, b"sched:sched_switch"), (6, 1)))]
    fields = ["-F", "comm,pid,tid,time,period,event,ip,sym,dso", "--ns", "--show-switch-events"]
    text = ask("perf", "script", "-i", given.i, "--no-inline", "--no-demangle", *fields)
    for block in re.split(r"\n+(?=[^\t\n])", text.strip()):
        head, *frames = block.split("\n")
        name, pid, tid, seconds, rest, period, event, way = SAMPLE.match(head).groups()
        time = int(seconds + rest) + shift
        frames = [line for line in frames if "([kernel" not in line and "([unknown])" not in line]
        if pid in pids and way:
            records.append((6, message((1, int(way == "IN")), (2, time), (3, int(tid)))))
        elif pid in pids and frames:
            threads[int(tid)] = int(pid), name.strip()
            chain = b"".join(entry(line, depth > 0) for depth, line in enumerate(frames))
            ending = message((4, int(period)), (5, int(event != "cpu-clock")))
            records.append((1, message((1, time), (2, int(tid))) + chain + ending))
    for path, (number, symbols) in files.items():
        names = ((3, symbol.encode()) for symbol in symbols)
        records.append((3, message((1, number), (2, path.encode()), *names)))
    records += [
        (4, message((1, t), (2, p), (3, name.encode()))) for t, (p, name) in threads.items()
    ]
    body = b"".join(struct.pack("<I", len(each)) + each for each in map(message, records))
    Path(given.o).write_bytes(b"SIMPLEPERF\x01\x00" + body + bytes(4))


commands = {"record": record, "report-sample": report_sample}
commands.get(COMMAND, lambda: print("--remove-gaps MAX_GAP_LENGTH"))()
