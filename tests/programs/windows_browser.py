"""`windows_browser.py PORT PID --profile DIR --start-debugger-server OWN_PORT`

Stands in for firefox.exe under Wine. It holds a profile, and relays DevTools to the real Linux
Firefox with that PID on that port, whose process id it swaps for its own. Without a port of its
own, it prints its PID and waits for a line.

As in Gecko's LauncherProcessWin.cpp under --headless, the first process only starts a second one
with the same arguments, and waits for it. Only the second loads xul.dll.
"""

import ctypes
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

if "IS_BROWSER" not in os.environ:
    sys.exit(subprocess.call([sys.executable, *sys.argv], env=os.environ | {"IS_BROWSER": "1"}))
ctypes.WinDLL(str(Path(sys.executable).with_name("xul.dll")))

port, real_pid = map(int, sys.argv[1:3])
profile = sys.argv[sys.argv.index("--profile") + 1]
Path(profile, "compatibility.ini").touch()
os.open(Path(profile, "parent.lock"), os.O_CREAT | os.O_WRONLY)  # held until it exits
if "--start-debugger-server" not in sys.argv:
    print(os.getpid(), flush=True)
    sys.exit(sys.stdin.readline())
own_port = sys.argv[sys.argv.index("--start-debugger-server") + 1]


def relay(source, sink):
    with source.makefile("rb") as packets:
        while size := b"".join(iter(lambda: packets.read(1).strip(b":"), b"")):
            packet = json.loads(packets.read(int(size)))
            if "Services.startup.quit" in packet.get("text", ""):
                os._exit(0)
            if packet.get("result") == f"={real_pid}":
                packet["result"] = f"={os.getpid()}"
            body = json.dumps(packet).encode()
            sink.sendall(b"%d:%s" % (len(body), body))
    sink.close()


with socket.create_server(("127.0.0.1", int(own_port))) as server:
    while True:
        ends = server.accept()[0], socket.create_connection(("127.0.0.1", port))
        for pair in (ends, ends[::-1]):
            threading.Thread(target=relay, args=pair, daemon=True).start()
