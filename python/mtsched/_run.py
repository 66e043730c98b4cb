"""Finds a live run or starts one, and connects to it as docs/interface.md describes."""
from __future__ import annotations

import contextlib
import glob
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
from typing import IO, Any, Mapping

from . import _files, _guard
from ._errors import RunError
from ._worker import FAMILY_VARIABLE

HEAD = struct.Struct("<IBI")
_VERSION = 1
_HELLO, _WELCOME = 1, 129
_NAP_S = 0.01


def frame(kind: int, number: int, body: bytes = b"") -> bytes:
    return HEAD.pack(len(body) + 4, kind, number) + body


def receive_frame(link: socket.socket) -> tuple[int, bytes]:
    def receive(size: int) -> bytes:
        data = b""
        while len(data) < size:
            piece = link.recv(size - len(data))
            if not piece:
                raise ConnectionResetError
            data += piece
        return data
    size, kind, _ = HEAD.unpack(receive(HEAD.size))
    return kind, receive(size - 4)


def _words_of(options: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in options.items():
        option = ("-" if len(name) == 1 else "--") + name.replace("_", "-")
        if isinstance(value, Mapping):
            value = [f"{key}={each}" for key, each in value.items()]
        if name == "hosts" and isinstance(value, (list, tuple)):
            value = ",".join(value)
        if name in ("pin", "backfill") and isinstance(value, bool):
            value = "on" if value else "off"
        for each in value if isinstance(value, (list, tuple)) else [value]:
            if each is True:
                words.append(option)
            elif each is not None and each is not False:
                words += option, str(each)
    return words


class Run:
    def __init__(self, run_dir: str) -> None:
        self.dir = run_dir
        self.has_started = False
        self._guard: subprocess.Popen[bytes] | None = None
        self._bridge: subprocess.Popen[bytes] | None = None
        self._log: IO[bytes] | None = None
        self._old_address: list[str] | None = None
        with contextlib.suppress(FileNotFoundError):
            _files.check_owner(os.stat(run_dir), run_dir)
        is_inside = False
        with contextlib.suppress(KeyError, OSError):
            is_inside = os.path.samefile(os.environ["MTSCHED_RUN"], run_dir)
        self.task_id = os.environ.get("MTSCHED_TASK_ID", "") if is_inside else ""
        self._attempt = int(os.environ.get("MTSCHED_ATTEMPT", 0)) if self.task_id else 0
        # An executor within a call shares the folder and the workers of the one that made the call.
        inherited = os.environ.get(FAMILY_VARIABLE) if self.task_id else None
        self.is_nested = inherited is not None
        self.folder = inherited or f"{_files.FOLDER}/client-{_files.new_token()}"
        self.family = int(self.folder.rpartition("-")[2], 16) | 1
        self._program = shutil.which("mtsched")
        if self._program:
            self._program = os.path.abspath(self._program)

    @property
    def program(self) -> str:
        if not self._program:
            raise RunError("the program mtsched is not on the PATH")
        return self._program

    def open(self, options: Mapping[str, Any]) -> socket.socket:
        link = self.connect()
        if not self.is_nested:
            self._start_guard([] if link else [self.program, "launch", "--stay", "--run-dir",
                                               self.dir, *_words_of(options)])
        link = link or self.connect()
        if not link:
            raise RunError(f"the run in {self.dir} did not start{self.last_words()}")
        _files.make_folder(self.dir, self.folder)
        return link

    def _start_guard(self, command: list[str]) -> None:
        self.has_started = bool(command)
        self._old_address = self._address() if command else None
        if command:
            for folder in glob.glob(f"{glob.escape(self.dir)}/{_files.FOLDER}/client-*"):
                shutil.rmtree(folder, ignore_errors=True)
        self._log = tempfile.TemporaryFile()
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", _guard.__file__,
             os.path.join(self.dir, self.folder), *command],
            stdin=subprocess.PIPE, stdout=self._log, stderr=self._log, start_new_session=True)

    @property
    def is_launching(self) -> bool:
        return self.has_started and self._guard is not None and self._guard.poll() is None

    def last_words(self) -> str:
        if not self.has_started or not self._log or self._log.closed:
            return ""
        size = os.fstat(self._log.fileno()).st_size
        text = os.pread(self._log.fileno(), 4000, max(size - 4000, 0)).decode(errors="replace")
        return f":\n{text.strip()}" if text else ""

    def _address(self) -> list[str]:
        try:
            with open(os.path.join(self.dir, "address"), errors="replace") as file:
                return file.read(100).split()
        except OSError:
            return []

    def _greet(self, link: socket.socket) -> socket.socket | None:
        try:
            link.sendall(frame(_HELLO, 0, struct.pack("<HI", _VERSION, self._attempt)
                               + self.task_id.encode() + b"\0"))
            kind, body = receive_frame(link)
        except OSError:
            link.close()
            return None
        if kind == _WELCOME:
            return link
        link.close()
        details = body[1:-1].decode(errors="replace") or "it is of another version of mtsched"
        raise RunError(f"the run in {self.dir} refuses this client: {details}")

    def _dial(self) -> socket.socket | None:
        address = self._address()
        if len(address) != 2 or os.environ.get("MTSCHED_CONNECT") == "files":
            return None
        link = socket.socket(socket.AF_UNIX)
        link.settimeout(None)
        with contextlib.suppress(OSError):
            if address[1] == str(os.stat(self.dir).st_ino):
                link.connect("\0" + address[0])
                # Any user may listen on a name that is free on this host.
                peer = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                if struct.unpack("iII", peer)[1] == os.geteuid():
                    return self._greet(link)
        link.close()
        return None

    def _cross_bridge(self) -> socket.socket | None:
        self._end_bridge()
        link, far_end = socket.socketpair()
        link.settimeout(None)
        with far_end:
            self._bridge = subprocess.Popen([self.program, "--bridge", self.dir],
                                            stdin=far_end.fileno(), start_new_session=True)
        return self._greet(link)

    def _answers(self) -> bool:
        """Waits for a run that is starting, or that `launch` is about to start again."""
        return os.path.isdir(self.dir) and subprocess.run(
            [self.program, "--await", self.dir], stdin=subprocess.DEVNULL).returncode == 0

    def connect(self) -> socket.socket | None:
        """None if the run is not live, and will not be."""
        while True:
            link = self._dial()
            is_live = not link and self._address() != self._old_address and self._answers()
            if is_live:
                link = self._dial() or self._cross_bridge()
            if link or not (is_live or self.is_launching):
                return link
            time.sleep(_NAP_S)

    def _end_bridge(self) -> None:
        if self._bridge:
            self._bridge.wait()

    def let_go(self) -> None:
        """Lets the guard do its work. A forked copy of the script must not hold it back."""
        if self._guard and self._guard.stdin:
            self._guard.stdin.close()

    def close(self, patience_s: float) -> None:
        """Comes after the link is closed. A run that was told to stop gets time to do so."""
        if self._guard:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._guard.wait(patience_s)
            self.let_go()
            self._guard.wait()
        self._end_bridge()
        if self._log:
            self._log.close()
