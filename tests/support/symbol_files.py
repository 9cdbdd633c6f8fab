"""A real compiled library, its symbol files, and a loopback server that can misbehave."""

import contextlib
import gzip
import http.server
import itertools
import re
import subprocess
import threading
from pathlib import Path

from profctl.formats.gecko import frames
from profctl.remarks import Remarks
from profctl.symbols.resolver import Resolver
from support import profiles
from support.processes import PROGRAMS
from support.tools import require

LOADED_AT = 0x7F12_0000_0000


def run(program, *arguments):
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
        self.base = int(re.search(r"LOAD +\S+ (\S+)", run("readelf", "-lW", path))[1], 16)
        rows = (line.split() for line in run("nm", "-nS", "--defined-only", path).splitlines())
        self.functions = {
            row[3]: (int(row[0], 16) - self.base, int(row[1], 16))
            for row in rows
            if len(row) == 4 and row[2] in "tT"
        }

    @classmethod
    def compile(cls, path, *flags, compiler="gcc"):
        path.parent.mkdir(parents=True, exist_ok=True)
        usual = ["-g", "-O0", "-shared", "-fPIC", "-fno-toplevel-reorder", "-Wl,--build-id"]
        run(compiler, *usual, *flags, PROGRAMS / "symbols_library.c", "-o", path)
        return cls(path)

    def copy(self, target, *objcopy_flags):
        target = Path(target).absolute()
        target.parent.mkdir(parents=True, exist_ok=True)
        run("objcopy", *objcopy_flags, self.path, target)
        return target

    def addresses(self, *functions):
        spans = map(self.functions.get, functions)
        return [address for start, size in spans for address in range(start, start + size)]

    def addr2line(self, addresses, program="addr2line"):
        """For each, innermost first: the function, the file's name and the line."""
        text = run(program, "-aifCe", self.path, *(hex(self.base + each) for each in addresses))
        answers = re.split(r"^0x\w+\n", text, flags=re.MULTILINE)[1:]
        levels = (re.findall(r"(.*)\n(?:.*/)?(.*):(\d+|\?).*\n", answer) for answer in answers)
        return {
            address: [(name, file, int(line.strip("?") or 0) or None) for name, file, line in each]
            for address, each in zip(addresses, levels, strict=True)
        }

    def breakpad_with_inlines(self, *functions):
        """What addr2line says of each byte, as INLINE and line records."""
        origins, lines = {}, []
        for name in functions:
            lines.append("FUNC {:x} {:x} 0 {}".format(*self.functions[name], name))
            for address, levels in self.addr2line(self.addresses(name)).items():
                for depth, (caller, callee) in enumerate(itertools.pairwise(levels[::-1])):
                    origin = origins.setdefault(callee[0], len(origins))
                    lines.append(f"INLINE {depth} {caller[2]} 0 {origin} {address:x} 1")
                lines.append(f"{address:x} 1 {levels[0][2]} 0")
        head = [
            f"MODULE Linux x86_64 {self.breakpad_id} {self.path.name}",
            f"FILE 0 {levels[0][1]}",
        ]
        head += (f"INLINE_ORIGIN {number} {name}" for name, number in origins.items())
        return "\n".join([*head, *lines, ""]).encode()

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

    def resolve(self, addresses, path=None, **options):
        """What profctl says, had the process loaded this build from `path`."""
        library = frames.library(self.entry(path or self.path))
        return Resolver(Remarks(), **options).resolve({library: addresses})[library].symbols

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

    def breakpad_names(self):
        """Without the unwind rules, which are most of it."""
        return self.breakpad().partition(b"STACK")[0]


def levels(symbol):
    """In the form of `Library.addr2line`."""
    places = (*symbol.inlined, symbol.location)
    return [(place.function, Path(place.file or "").name, place.line) for place in places]


def inlining_program(*flags, compiler="gcc", path="built/app"):
    Path(path).parent.mkdir(exist_ok=True)
    run(compiler, "-g", "-O2", "-Wl,--build-id", *flags, PROGRAMS / "inlined_calls.c", "-o", path)
    return Library(Path(path).absolute())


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

    def do_POST(self):
        """A store of files has no symbolication API."""
        self.server.posts.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_error(405)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(files, script=(), usually="whole"):
    """`script` is what to do with the first requests: a status, or words that _Handler knows."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.script, server.usually = files, list(script), usually
        server.requests, server.posts, server.closing = [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
