"""One started command and what it has printed."""
import shlex
import subprocess

import pytest

from .settings import TIMEOUT_S
from .waiting import wait_until


class Command:
    def __init__(self, argv, log_stem, **popen_options):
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

    def wait(self, code=0, timeout=TIMEOUT_S):
        """Waits for the end and checks the exit code; None accepts any."""
        __tracebackhide__ = True
        try:
            self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            pytest.fail(f"still running after {timeout} s: {self}", pytrace=False)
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
