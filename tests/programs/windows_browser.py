"""`windows_browser.py PORT PID --profile DIR --start-debugger-server OWN_PORT`

Stands in for firefox.exe under Wine. It holds a profile, and relays DevTools to the real Linux
Firefox with that PID on that port, whose process id it swaps for its own.
"""

import json
import os
import socket
import sys
import threading
from pathlib import Path

port, real_pid = map(int, sys.argv[1:3])
profile, own_port = (
    sys.argv[sys.argv.index(flag) + 1] for flag in ("--profile", "--start-debugger-server")
)
Path(profile, "compatibility.ini").touch()
os.open(Path(profile, "parent.lock"), os.O_CREAT | os.O_WRONLY)  # held until it exits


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
