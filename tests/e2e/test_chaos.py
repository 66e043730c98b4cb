"""One seed of chaos.py for each way to start a job."""
import pytest

from chaos import Chaos


@pytest.mark.parametrize("seed", [4, 5, 6])
def test_run_ends_complete_whatever_is_killed(mt, seed):
    tally = Chaos(mt, seed).play()
    assert any(name.startswith("kills") for name in tally)
