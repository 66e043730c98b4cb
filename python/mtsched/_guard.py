"""Tidies up after a script, however that ends. It is run as a file, in a session of its own:

    _guard.py FOLDER [COMMAND...]

It runs the command, if there is one. When its standard input closes, it terminates the command and
removes the folder. It also exits when the command does, with the same code."""
import os
import shutil
import signal
import subprocess
import sys
import threading


def main(folder: str, *command: str) -> int:
    # A batch system warns every process of a job, and the command gets the warning too.
    for number in signal.SIGUSR1, signal.SIGTERM:
        signal.signal(number, lambda *_: None)
    code = 0
    if command:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL)

        def terminate_at_end_of_input() -> None:
            os.read(0, 1)
            child.terminate()
        threading.Thread(target=terminate_at_end_of_input, daemon=True).start()
        code = child.wait()
    else:
        os.read(0, 1)
    # A worker that is being ended may still add a file.
    for _ in range(3):
        shutil.rmtree(folder, ignore_errors=True)
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
