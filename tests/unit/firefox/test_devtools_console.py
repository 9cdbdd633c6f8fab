"""Against a scripted peer, for what a real Firefox does not do on demand."""

import contextlib
import itertools
import json
import socket
import threading

import pytest

from profctl.errors import ProfctlError
from profctl.firefox.devtools_console import Console


def packet(**fields):
    body = json.dumps(fields).encode()
    return b"%d:%s" % (len(body), body)


GREETING = packet(**{"from": "root", "applicationType": "browser"})
HANDSHAKE = (
    GREETING
    + packet(**{"from": "root", "processDescriptor": {"actor": "p"}})
    + packet(**{"from": "p", "process": {"consoleActor": "c"}})
)


def result(value):
    event = {"from": "c", "type": "evaluationResult", "resultID": 1, "result": value}
    return HANDSHAKE + packet(**{"from": "c", "resultID": 1}) + packet(**event)


@contextlib.contextmanager
def peer(home, says, hangs_up):
    done = threading.Event()
    with socket.create_server(str(home / "s"), family=socket.AF_UNIX) as server:

        def talk():
            with server.accept()[0] as line:
                line.sendall(says)
                if hangs_up:
                    line.shutdown(socket.SHUT_WR)
                done.wait()

        thread = threading.Thread(target=talk)
        thread.start()
        try:
            yield str(home / "s")
        finally:
            done.set()
            thread.join()


@pytest.mark.parametrize(
    ("says", "hangs_up", "message"),
    [
        (b"", False, "has not answered"),
        (b"", True, "closed the connection"),
        (GREETING[:-5], False, "has not answered"),
        (GREETING[:-5], True, "closed the connection"),
        (b"HTTP/1.1 400 Bad Request\r\n", False, "not its protocol"),
        (b"\xff\x00\xfe", False, "not its protocol"),
        (b"99999999999:", False, "not its protocol"),
        (b"3:{{{", False, "not its protocol"),
        (b"2:[]", False, "not its protocol"),
        (GREETING + packet(**{"from": "root", "error": "forbidden"}), False, "refused: forbidden"),
        (GREETING + packet(**{"from": "root", "processDescriptor": 3}), False, "did not offer"),
        (GREETING + packet(**{"from": "root"}), False, "answered without"),
        (result("!TypeError: no"), False, "could not do it: TypeError: no"),
        (result({"type": "undefined"}), False, "could not do it"),
        (result("={"), False, "not JSON"),
    ],
)
def test_a_bad_peer_gives_one_clear_error(home, says, hangs_up, message):
    timeout = 0.1 if "not answered" in message else 30
    with peer(home, says, hangs_up) as address, pytest.raises(ProfctlError, match=message):
        with Console(address, timeout) as console:
            console.call("() => 1")


def test_a_wait_goes_on_while_there_is_progress_but_not_for_ever(home):
    with peer(home, HANDSHAKE, False) as address, Console(address, 30) as console:
        work = itertools.count()
        console.timeout, console.progress = 0.005, work.__next__
        with pytest.raises(ProfctlError, match="has not answered"):
            console.call("() => 1")
        assert 10 < next(work) < 100


def test_other_actors_events_are_passed_over(home):
    noise = packet(**{"from": "root", "type": "tabListChanged"})
    says = result('={"a":1}').replace(GREETING, GREETING + noise)
    with peer(home, says, False) as address, Console(address, 30) as console:
        assert console.call("() => ({a: 1})") == {"a": 1}
