"""A real compiled library, its symbol files, and a loopback server that can misbehave."""

import contextlib
import gzip
import http.server
import re
import subprocess
import threading
from pathlib import Path

from support import profiles
from support.processes import PROGRAMS
from support.tools import require

LOADED_AT = 0x7F12_0000_0000


def _run(program, *arguments):
    command = [require(program), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Library:
    """What binutils and `symbolic` say about a file, to hold profctl's answers against."""

    def __init__(self, path):
        from symbolic.debuginfo import Archive

        self.path = Path(path)
        self.object = next(Archive.open(str(path)).iter_objects())
        self.breakpad_id = self.object.debug_id.replace("-", "").upper().ljust(33, "0")
        self.code_id = self.object.code_id or ""
        self.base = int(re.search(r"LOAD +\S+ (\S+)", _run("readelf", "-lW", path))[1], 16)
        rows = (line.split() for line in _run("nm", "-nS", "--defined-only", path).splitlines())
        self.functions = {
            row[3]: (int(row[0], 16) - self.base, int(row[1], 16))
            for row in rows
            if len(row) == 4 and row[2] in "tT"
        }

    @classmethod
    def compile(cls, path, *flags, compiler="gcc"):
        path.parent.mkdir(parents=True, exist_ok=True)
        usual = ["-g", "-O0", "-shared", "-fPIC", "-fno-toplevel-reorder", "-Wl,--build-id"]
        _run(compiler, *usual, *flags, PROGRAMS / "symbols_library.c", "-o", path)
        return cls(path)

    def copy(self, target, *objcopy_flags):
        target = Path(target).absolute()
        target.parent.mkdir(parents=True, exist_ok=True)
        _run("objcopy", *objcopy_flags, self.path, target)
        return target

    def frame(self, function, offset=1):
        return hex(LOADED_AT + self.functions[function][0] + offset)

    def entry(self, path):
        """For `libs`, as if the process had loaded this build from `path`."""
        name = Path(path).name
        return {
            "start": LOADED_AT,
            "end": LOADED_AT + (1 << 30),
            "offset": 0,
            "arch": "",
            "name": name,
            "debugName": name,
            "path": str(path),
            "debugPath": str(path),
            "breakpadId": self.breakpad_id,
            "codeId": self.code_id,
        }

    def profile(self, path, *functions):
        """One sample in each of `functions`."""
        samples = profiles.steady(*((self.frame(function), 1) for function in functions))
        return profiles.process(profiles.thread(samples=samples), libs=[self.entry(path)])

    def breakpad(self, exports_only=False):
        """Laid out as dump_syms does, which no package offers: nm's table and the real CFI."""
        lines = [f"MODULE Linux x86_64 {self.breakpad_id} {self.path.name}", "FILE 0 library.c"]
        for line, (name, (start, size)) in enumerate(self.functions.items(), start=1):
            if not exports_only:
                lines += [f"FUNC {start:x} {size:x} 0 {name}", f"{start:x} {size:x} {line} 0"]
            elif name != "hidden_helper":
                lines.append(f"PUBLIC {start:x} 0 {name}")
        unwind = self.object.make_cficache().open_stream().read()
        return "\n".join([*lines, ""]).encode() + unwind[unwind.index(b"STACK") :]


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        behaviour = server.script.pop(0) if server.script else server.usually
        body = server.files.get(self.path.partition("?")[0])
        if body is None or isinstance(behaviour, int):
            self.send_error(behaviour if isinstance(behaviour, int) else 404)
            return
        self.send_response(200)
        if "gzip" in behaviour:
            body = gzip.compress(body)
            self.send_header("Content-Encoding", "gzip")
        if "unmeasured" not in behaviour:
            self.send_header("Content-Length", str(len(body)))
        if body.startswith(b"<!doctype"):
            self.send_header("Content-Type", "text/html")
        self.end_headers()
        half = len(body) // 2 + (body[len(body) // 2 - 1] == ord("\n"))
        self.wfile.write(body[:half])
        if "stall" in behaviour:
            server.closing.wait()
        elif "trickle" in behaviour:
            step = len(body) // 16
            for start in range(half, len(body), step):
                server.closing.wait(0.3)
                self.wfile.write(body[start : start + step])
        elif "cut" not in behaviour:
            self.wfile.write(body[half:])

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(files, script=(), usually="whole"):
    """`script` is what to do with the first requests: a status, or words that _Handler knows."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.script, server.usually = files, list(script), usually
        server.requests, server.closing = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
