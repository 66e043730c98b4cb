"""One started command and what it has printed."""
import shlex
import subprocess
import time

import pytest

from .settings import MARGIN_S, TIMEOUT_S
from .waiting import wait_until


class Command:
    def __init__(self, argv, log_stem, has_lost_its_ranks, **popen_options):
        self._has_lost_its_ranks, self._rankless_since = has_lost_its_ranks, None
        self.argv = [str(word) for word in argv]
        self._logs = log_stem.with_suffix(".out"), log_stem.with_suffix(".err")
        # Files rather than pipes: they can be read at any time, and no stray child holds us up.
        with open(self._logs[0], "wb") as stdout, open(self._logs[1], "wb") as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            self._process = subprocess.Popen(self.argv, start_new_session=True,
                                             **{**streams, **popen_options})
        self.pid = self._process.pid

    @property
    def code(self):
        """The exit code, or None while it runs."""
        return self._process.poll()

    @property
    def stdout_bytes(self):
        return self._logs[0].read_bytes()

    @property
    def stdout(self):
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self):
        return self._logs[1].read_bytes().decode(errors="replace")

    @property
    def text(self):
        return self.stdout + self.stderr

    def signal(self, number):
        self._process.send_signal(number)

    def end_if_stuck(self):
        """Once ranks have been killed, Open MPI's launcher now and then outlives them for good."""
        if not self._has_lost_its_ranks():
            self._rankless_since = None
        elif self._rankless_since is None:
            self._rankless_since = time.monotonic()
        elif time.monotonic() - self._rankless_since > 2 * MARGIN_S:
            self._process.kill()

    def wait(self, code=0, timeout=TIMEOUT_S):
        """Waits for the end and checks the exit code; None accepts any, and a stuck launcher."""
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout
        while self.code is None:
            if time.monotonic() > deadline:
                pytest.fail(f"still running after {timeout} s: {self}", pytrace=False)
            try:
                self._process.wait(0.5)
            except subprocess.TimeoutExpired:
                if code is None:
                    self.end_if_stuck()
        if code is not None and self.code != code:
            pytest.fail(f"exit code {self.code}, not {code}: {self}")
        return self

    def wait_until(self, condition, what="the condition", timeout=TIMEOUT_S):
        """Like the plain wait_until, but gives up as soon as the command has ended."""
        def met():
            had_ended = self.code is not None
            value = condition()
            if had_ended and not value:
                pytest.fail(f"ended with code {self.code} before {what}: {self}")
            return value
        return wait_until(met, what, timeout)

    def __str__(self):
        return f"{shlex.join(self.argv)}\n{self.stdout[-3000:]}{self.stderr[-3000:]}"
