"""A stand-in for an Android device's adbd, on loopback, for the real `adb` to talk to.

Its shell is this machine's, with tests/programs/android_tools.py for Android's own commands, and
its app is a real desktop Firefox. A time namespace gives it an uptime and a monotonic clock of its
own. No namespace has a wall clock, so profctl's is set a day ahead instead.
"""

import contextlib
import itertools
import json
import os
import queue
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

from support.firefox import BUSY_PAGE, DEVTOOLS_PREFS, OFFLINE_PREFS, machine_to_itself, write_prefs
from support.kernel import unshare
from support.processes import PROGRAMS, until
from support.tools import firefox_binary, require

_HEADER = struct.Struct("<4sIIIII")
_VERSION, _LARGEST = 0x01000001, 256 * 1024
_BANNER = b"device::ro.product.name=standin;features=shell_v2,cmd"
_STDIN, _STDOUT, _STDERR, _EXIT, _CLOSE_STDIN = range(5)
_TOOLS = ("am", "cmd", "dumpsys", "getprop", "pm", "ps", "setprop", "settings")
_OWN_CLOCKS = ["--time", "--fork", "--monotonic=50000", "--boottime=90000"]
_A_DAY_AHEAD = """import time
time.time_ns = lambda true=time.time_ns: true() + 86_400 * 10**9
time.time = lambda: time.time_ns() / 1e9
"""
PACKAGE = "org.mozilla.firefox"
APP = ("--android", PACKAGE)


def adb(*arguments):
    done = subprocess.run([require("adb"), *arguments], capture_output=True, text=True, timeout=60)
    return done.stdout


@contextlib.contextmanager
def adb_server(monkeypatch):
    """One of its own, which looks for no emulator and no device on the network."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(spare.getsockname()[1]))
    for name in ("ADB_MDNS", "ADB_EMU", "ADB_USB"):
        monkeypatch.setenv(name, "0")
    monkeypatch.delenv("ANDROID_SERIAL", raising=False)
    adb("start-server")
    try:
        yield
    finally:
        adb("kill-server")


@contextlib.contextmanager
def device_with_firefox(home, monkeypatch, **facts):
    facts |= {"binary": str(firefox_binary(157)), "version": "157.0", "page": BUSY_PAGE}
    device = Device(home / "device", remote_debugging=True, **facts)
    write_prefs(device.folder / "profile", OFFLINE_PREFS | DEVTOOLS_PREFS)
    (home / "clock").mkdir()
    (home / "clock/sitecustomize.py").write_text(_A_DAY_AHEAD)
    monkeypatch.setenv("PYTHONPATH", str(home / "clock"), prepend=os.pathsep)
    with adb_server(monkeypatch), machine_to_itself():
        try:
            yield device.plug_in()
        finally:
            subprocess.run([device.folder / "bin/am", "force-stop", PACKAGE], check=True)
            device.unplug()


def open_app(device):
    adb("shell", f"am start -n {PACKAGE}/.App")
    awaited = ["page ready", *["Started devtools server"] * device.facts["remote_debugging"]]
    until(lambda: all(t in (device.folder / "log").read_text() for t in awaited), "the app")


class Device:
    """It has simpleperf if it is told whether the app is `profileable`."""

    def __init__(self, folder, authorised=True, **facts):
        self.folder, self.authorised = Path(folder), authorised
        self._namespaces = unshare(*_OWN_CLOCKS, *(["--map-current-user"] if os.geteuid() else []))
        self.tmp = self.folder / "tmp"  # its /data/local/tmp
        self.tmp.mkdir(parents=True)
        (self.folder / "bin").mkdir()
        tools = {name: f"android_tools.py {folder} {name}" for name in _TOOLS}
        if "profileable" in facts:
            tools["simpleperf"] = f"simpleperf_stand_in.py {folder}"
        for name, program in tools.items():
            tool = self.folder / "bin" / name
            tool.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{PROGRAMS}"/{program} "$@"\n')
            tool.chmod(0o755)
        self.facts = {"debug_app": "null", "pid": None, "ro.build.version.sdk": "34"} | facts
        self.facts |= {"ro.product.cpu.abi": "arm64-v8a", "security.perf_harden": "1"}
        self._links, self._listener, self.port = [], None, 0

    @property
    def facts(self):
        return json.loads((self.folder / "facts.json").read_text())

    @facts.setter
    def facts(self, facts):
        (self.folder / "facts.json").write_text(json.dumps(facts))

    @property
    def serial(self):
        return f"127.0.0.1:{self.port}"

    def run(self, command, stdin):
        command = command.replace("/data/local/tmp", str(self.tmp))
        return subprocess.run(
            [*self._namespaces, "/bin/sh", "-c", command],
            env={"PATH": f"{self.folder}/bin:/usr/bin:/bin"},
            cwd=self.folder,
            input=stdin,
            capture_output=True,
        )

    def plug_in(self):
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self.port = self._listener.getsockname()[1]
        _in_background(self._accept, self._listener)
        adb("disconnect", self.serial)
        with subprocess.Popen([require("adb"), "connect", self.serial], stdout=-3) as connecting:
            state = "device" if self.authorised else "unauthorized"
            until(lambda: f"{self.serial}\t{state}" in adb("devices"), "adb to see the device")
            connecting.kill()  # it would wait for the authorisation
        return self

    def unplug(self):
        for each in (self._listener, *self._links):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
        until(lambda: f"{self.serial}\tdevice" not in adb("devices"), "adb to lose the device")

    def _accept(self, listener):
        while True:
            link = listener.accept()[0]
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._links.append(link)
            _in_background(_Link(self, link).serve)


def _in_background(function, *arguments):
    def run():
        with contextlib.suppress(OSError, ValueError, struct.error):  # the cable was pulled
            function(*arguments)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


class _Link:
    def __init__(self, device, connection):
        self.device, self._connection = device, connection
        self._sending, self._streams, self._ids = threading.Lock(), {}, itertools.count(1)

    def send(self, command, first, second, data=b""):
        magic = int.from_bytes(command, "little") ^ 0xFFFFFFFF
        with self._sending:
            header = _HEADER.pack(command, first, second, len(data), 0, magic)
            self._connection.sendall(header + data)

    def serve(self):
        try:
            with self._connection.makefile("rb") as incoming:
                while True:
                    command, theirs, ours, size, _, _ = _HEADER.unpack(incoming.read(_HEADER.size))
                    self._handle(command, theirs, ours, incoming.read(size))
        finally:
            for stream in self._streams.values():
                stream.hang_up()

    def _handle(self, command, theirs, ours, data):
        if command == b"CNXN" and self.device.authorised:
            self.send(b"CNXN", _VERSION, _LARGEST, _BANNER)
        elif command == b"CNXN" or (command == b"AUTH" and theirs == 2):  # refuse each signature
            self.send(b"AUTH", 1, 0, os.urandom(20))
        elif command == b"OPEN":
            stream = _Stream(self, next(self._ids), theirs)
            self._streams[stream.ours] = stream
            _in_background(stream.serve, data.rstrip(b"\0").decode())
        elif command == b"WRTE":
            self._streams[ours].received.put(data)
            self.send(b"OKAY", ours, theirs)
        elif command == b"OKAY":
            self._streams[ours].may_send.release()
        elif command == b"CLSE" and ours in self._streams:
            self._streams[ours].hang_up()


class _Stream:
    def __init__(self, link, ours, theirs):
        self._link, self.ours, self._theirs = link, ours, theirs
        self.received, self.may_send = queue.Queue(), threading.Semaphore(0)

    def hang_up(self):
        self.received.put(b"")
        self.may_send.release(1000)

    def serve(self, service):
        kind, _, argument = service.partition(":")
        with contextlib.suppress(ConnectionRefusedError):
            services = {"shell": self._shell, "exec": self._exec, "localabstract": self._forward}
            services[kind.partition(",")[0]](argument)
        self._link.send(b"CLSE", self.ours, self._theirs)

    def _write(self, data):
        self._link.send(b"WRTE", self.ours, self._theirs, data)
        self.may_send.acquire()

    def _forward(self, name):
        with socket.socket(socket.AF_UNIX) as app:
            app.connect(f"\0{name}")
            self._link.send(b"OKAY", self.ours, self._theirs)

            def to_app():
                while data := self.received.get():
                    app.sendall(data)
                app.shutdown(socket.SHUT_RDWR)

            _in_background(to_app)
            while data := app.recv(_LARGEST):
                self._write(data)

    def _exec(self, command):
        self._link.send(b"OKAY", self.ours, self._theirs)
        data = self._link.device.run(command, b"").stdout
        for start in range(0, len(data), _LARGEST):
            self._write(data[start : start + _LARGEST])

    def _shell(self, command):
        self._link.send(b"OKAY", self.ours, self._theirs)
        pending, stdin = b"", b""
        while not pending.startswith(bytes([_CLOSE_STDIN])):
            size = int.from_bytes(pending[1:5], "little")
            if len(pending) >= 5 + size:
                stdin += pending[5 : 5 + size] if pending[0] == _STDIN else b""
                pending = pending[5 + size :]
            elif data := self.received.get():
                pending += data
            else:
                return
        done = self._link.device.run(command, stdin)
        parts = {_STDOUT: done.stdout, _STDERR: done.stderr, _EXIT: bytes([done.returncode])}
        for kind, data in parts.items():
            for piece in (data[start : start + 65536] for start in range(0, len(data), 65536)):
                self._write(struct.pack("<BI", kind, len(piece)) + piece)
