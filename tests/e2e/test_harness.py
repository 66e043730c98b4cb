"""The harness itself: its checks must be able to fail."""
import pytest

from harness import Workspace, launcher, most_at_once


def test_launcher_gives_each_part_of_an_mpmd_line_its_own_arguments(mt):
    run = mt.spawn(launcher().command([(1, ["echo", "a"]), (2, ["echo", "b"])])).wait()
    assert sorted(run.stdout.split()) == ["a", "b", "b"]


def test_a_stray_process_fails_the_test_and_is_killed(tmp_path):
    space = Workspace(tmp_path)
    space.spawn(["sh", "-c", "setsid env -i sleep 99 &"]).wait()
    with pytest.raises(pytest.fail.Exception, match="left running.*sleep"):
        space.close(patience_s=0.2)
    assert space.processes() == []


def test_a_sanitizer_report_fails_the_test(tmp_path):
    space = Workspace(tmp_path)
    space.spawn(["sh", "-c", "echo 'a.c:1:2: runtime error: overflow' >&2"]).wait()
    with pytest.raises(pytest.fail.Exception, match="a sanitizer reported"):
        space.close()


def test_a_wrong_exit_code_fails_the_test(mt):
    with pytest.raises(pytest.fail.Exception, match="exit code 1, not 0"):
        mt.spawn(["false"]).wait()


def test_tasks_that_only_touch_do_not_overlap():
    spans = [(0, 2), (1, 3), (2, 4)]
    assert most_at_once([{"start_s": start, "end_s": end} for start, end in spans]) == 2
