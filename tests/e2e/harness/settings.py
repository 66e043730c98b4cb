"""Where things are. CTest says so through the environment; the defaults suit a build in build/."""
import os
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
REPOSITORY = TESTS.parents[1]
BUILD = Path(os.environ.get("E2E_BUILD", REPOSITORY / "build")).resolve()
DATA = Path(os.environ.get("E2E_DATA", REPOSITORY.parent / "shared" / "data")).resolve()
MPIEXEC = os.environ.get("E2E_MPIEXEC", "mpirun")
MTSCHED = BUILD / "mtsched"
PROGRAMS = BUILD / "tests" / "e2e"
SANITIZED = "MTSCHED_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()

# Only a hang should reach this, even on a crowded machine.
TIMEOUT_S = 60
# Where a real clock runs against a test, the machine gets this long for a step of milliseconds.
MARGIN_S = 4
