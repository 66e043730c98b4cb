"""Waiting for conditions, in a test and in a task."""
import time

from .settings import TIMEOUT_S


def poll(condition, timeout):
    """The first true value of condition(), or its last false one once the time is up."""
    deadline = time.monotonic() + timeout
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return value


def wait_until(condition, what="the condition", timeout=TIMEOUT_S):
    """Returns the first true value of condition()."""
    value = poll(condition, timeout)
    assert value, f"waited {timeout} s for {what}"
    return value


def await_files(*names):
    """Shell text that waits until all the files exist. It fails the task if they never do."""
    present = " && ".join(f'[ -e "{name}" ]' for name in names)
    return (f"tries=0; until {present}; do "
            f"[ $((tries += 1)) -le {TIMEOUT_S * 10} ] || exit 124; sleep 0.05; done")
