"""The protocol of docs/interface.md, spoken by a client that shares no code with mtsched."""
import json
import os
import random
import socket
import struct
import subprocess
import sys

import pytest

from harness import MTSCHED
from harness.settings import TIMEOUT_S

HELLO, SUBMIT, CANCEL, STOP, EXPLAIN, WAIT, LEND = range(1, 8)
REFUSED, WELCOME, ADDED, CANCELLED, STOPPING, EXPLANATION, ENDED, RESULT, OUTPUT = range(128, 137)
NO_SYNC, RESULTS, WANTS_OUTPUT, ATTACHED = 1, 2, 4, 8
RUN = "jobs.run"


def frame(kind, number, body=b""):
    return struct.pack("<IBI", len(body) + 4, kind, number) + body


def submission(number, tasks, flags=0, token=0):
    text = json.dumps(tasks).encode() + b"\0"
    return frame(SUBMIT, number, struct.pack("<BQ", flags, token) + text)


class Client:
    def __init__(self, mt, version=1, connected=None):
        self.socket = connected or socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT_S)
        if not connected:
            self.socket.connect("\0" + mt.read(f"{RUN}/address").split()[0])
        self.replies = self.socket.makefile("rb")
        self.greeting = self.ask(frame(HELLO, 0, struct.pack("<HI", version, 0) + b"\0"))

    def next(self):
        head = self.replies.read(9)
        if not head:
            return None
        size, kind, number = struct.unpack("<IBI", head)
        return kind, number, self.replies.read(size - 4)

    def ask(self, data):
        self.socket.sendall(data)
        return self.next()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.replies.close()
        self.socket.close()


def start(mt):
    run = mt.start("--stay", "--run-dir", RUN, "--slots", "2", file=None, ranks=None)
    run.wait_until(lambda: "no deadline" in run.stdout, "the run's first line")
    return run


def stop(mt, run):
    mt.cli("cancel", RUN)
    run.wait(None)


@pytest.fixture(name="live")
def live_run(mt):
    run = start(mt)
    yield mt
    stop(mt, run)


def test_many_requests_are_in_flight_at_once(live):
    with Client(live) as client:
        assert client.greeting == (WELCOME, 0, struct.pack("<HI", 1, 1))
        client.socket.sendall(b"".join(
            submission(number, [f"echo {number}; exit {number % 2}"], RESULTS | WANTS_OUTPUT)
            for number in range(1, 101)))
        replies = {}
        for _ in range(400):
            kind, number, body = client.next()
            replies.setdefault(number, {})[kind] = body
        for number, got in replies.items():
            assert got[ADDED] == struct.pack("<6I", 1, 1, 0, 0, number - 1, 1) + b"%d\0" % number
            assert got[OUTPUT] == struct.pack("<IB", number - 1, 0) + b"%d\n" % number
            assert struct.unpack_from("<IBBBi", got[RESULT]) == (
                (number - 1, 3, 2, 0, 1) if number % 2 else (number - 1, 2, 0, 0, 0))
            assert got[ENDED] == struct.pack("<4I", 1 - number % 2, number % 2, 0, 0)
        client.socket.sendall(frame(WAIT, 7, bytes([RESULTS])))
        assert [client.next()[0] for _ in range(101)] == [RESULT] * 100 + [ENDED]


def test_a_repeated_submission_adds_nothing_and_gets_its_ids(mt):
    for added in ([2, 0], [0, 0]):
        run = start(mt)
        with Client(mt) as client:
            answers = [client.ask(submission(1, ["true", "true"], token=42))[2] for _ in added]
        assert [struct.unpack_from("<I", answer)[0] for answer in answers] == added
        assert answers[0][16:] == answers[1][16:] and answers[0].endswith(b"2\0")
        stop(mt, run)
    assert mt.report().summary["tasks"] == 2


def test_refusals_have_causes(live):
    with Client(live, version=2) as client:
        assert client.greeting == (REFUSED, 0, b"\2\0") and client.next() is None
    with Client(live) as client:
        for request, cause in [(frame(99, 5), 3), (submission(5, [{"cpus": 1}]), 4),
                               (submission(5, [{"items_from": "x", "command": "true"}]), 4),
                               (frame(WAIT, 5, b"\0nobody\0"), 5), (frame(WAIT, 5, b"\0cut"), 1)]:
            kind, number, body = client.ask(request)
            assert (kind, number, body[0]) == (REFUSED, 5, cause)
        assert client.next() is None


def test_rubbish_and_stalled_clients_harm_nobody(live):
    dice = random.Random(1)
    good = [submission(1, [{"id": "a", "command": "true"}], RESULTS | ATTACHED),
            frame(WAIT, 2, b"\2a\0"), frame(CANCEL, 3, b"\0a\0"), frame(EXPLAIN, 4, b"a\0"),
            frame(LEND, 5, b"\1"), frame(SUBMIT, 6, b"\x80" + dice.randbytes(40))]
    with Client(live) as deaf, Client(live) as halting:
        halting.socket.sendall(good[0][:20])
        deaf.socket.setblocking(False)
        with pytest.raises(BlockingIOError):  # the run stops reading, and does not pile up replies
            for _ in range(5000):
                deaf.socket.sendall(frame(99, 1) * 10_000)
        for _ in range(300):
            data = bytearray(b"".join(dice.choices(good, k=4)))
            for _ in range(dice.randrange(4)):
                data[dice.randrange(len(data))] = dice.choice([0, 1, 2, 6, 127, 128, 255])
            with Client(live) as client:
                client.socket.sendall(data[:dice.randrange(len(data) + 1)])
        assert live.cli("exec", RUN, "--", "echo", "alive").stdout == "alive\n"


def test_the_bridge_carries_the_same_frames_through_files(live):
    ours, theirs = socket.socketpair()
    with theirs:
        bridge = subprocess.Popen([MTSCHED, "--bridge", live.dir / RUN], stdin=theirs)
    with bridge, Client(live, connected=ours) as client:
        assert client.ask(submission(1, ["true"], RESULTS | NO_SYNC))[0] == ADDED
        assert [client.next()[0] for _ in range(2)] == [RESULT, ENDED]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_another_user_is_turned_away(live):
    script = ("import socket, sys; s = socket.socket(socket.AF_UNIX);"
              "s.connect('\\0' + sys.argv[1]); print(s.recv(1))")
    turned_away = subprocess.run(
        [sys.executable, "-c", script, live.read(f"{RUN}/address").split()[0]], user=65534, cwd="/",
        capture_output=True, timeout=TIMEOUT_S, check=True)
    assert turned_away.stdout == b"b''\n"


def test_a_copy_of_the_run_directory_does_not_reach_the_original(live):
    subprocess.run(["cp", "-r", RUN, "copy.run"], cwd=live.dir, check=True)
    assert "no run is live" in live.cli("cancel", "copy.run", code=2).stderr
