"""One seed of chaos.py for each way to start a job, and two for several jobs."""
import pytest

from chaos import Chaos, ChaosOfJobs


@pytest.mark.parametrize("seed", [4, 5, 6])
def test_run_ends_complete_whatever_is_killed(mt, seed):
    tally = Chaos(mt, seed).play()
    assert any(name.startswith("kills") for name in tally)


@pytest.mark.parametrize("seed", [1, 2])
def test_run_of_three_jobs_ends_complete_whatever_strikes_them(mt, seed):
    tally = ChaosOfJobs(mt, seed).play()
    assert any(name.startswith(("leaders", "other jobs")) for name in tally)
