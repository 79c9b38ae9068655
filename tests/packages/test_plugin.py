"""What the Python package adds to the fixture."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ompkit import FakeOmp, FakeOmpError, program_path

pytest_plugins = ["pytester"]

TESTS = Path(__file__).parents[1]
TURN = "subprocess.run(['omp', '-p'], input='こんにちは', text=True, capture_output=True)"


def write_test(pytester, body):
    pytester.makepyfile(f"import subprocess\ndef test(fake_omp):\n    {body}")


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        (f"fake_omp('a', 'b'); {TURN}", ["*reply 2: ?b?", "*stdin  | こんにちは"]),
        (f"fake_omp(); {TURN}", ["Call 1 could not be played: *has run out of replies*"]),
        (f"fake_omp('a'); {TURN}; assert 1 == 2", ["E*1 == 2", "*Calls of omp*", "*stdout | a"]),
        ("fake_omp({'txet': 'a'})", ["E*in reply 1: unknown field `txet`*"]),
        ("fake_omp({'hold': 'a'}).wait_until_held('a', 0.01)", ["E*no reply reached the gate a*"]),
    ],
)
def test_a_failure_says_why_and_leaves_nothing(pytester, monkeypatch, body, shown):
    temporary = pytester.mkdir("temporary")
    monkeypatch.setenv("TMPDIR", str(temporary))
    write_test(pytester, body)
    result = pytester.runpytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(shown)
    assert not list(temporary.iterdir())


def test_unused_replies_may_be_allowed(fake_omp):
    assert fake_omp("a", allow_unused=True).calls == []


def test_a_verdict_that_the_test_took_is_not_given_again(fake_omp):
    with pytest.raises(FakeOmpError, match="left unused"):
        fake_omp("a").finish()


def test_what_only_the_fake_can_play_is_skipped(pytester):
    write_test(pytester, "fake_omp('a', faults=['killed']); assert False")
    (pytester.path / "omp-3.0.0").symlink_to(TESTS / "e2e/run/omp.sh")
    result = pytester.run(program_path("ompkit"), "run", "--omp", "./omp-3.0.0", "--", "pytest")
    result.assert_outcomes(skipped=1)


def test_a_wrong_version_stops_the_run(pytester):
    write_test(pytester, "pass")
    assert pytester.runpytest("--omp-version=^18").ret == pytest.ExitCode.USAGE_ERROR


def test_a_file_and_a_recording_are_paths(fake_omp, tmp_path):
    (tmp_path / "mine.toml").write_text("[[reply]]\ntext = 'Mine.'")
    fake_omp(scenario=tmp_path / "mine.toml")
    assert subprocess.check_output(["omp", "-p", "Hi"]) == b"Mine.\n"
    fake_omp(recording=TESTS / "recordings/17.3.5/version")
    assert subprocess.check_output(["omp", "--version"]) == b"omp/17.3.5\n"


def test_fakes_work_side_by_side_without_pytest():
    def turn(answer):
        with FakeOmp(answer) as omp:
            printed = subprocess.check_output(["omp", "-p", "Hi"], env=omp.env, text=True)
        return printed.strip(), omp.path.exists()

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(turn, "abcd")) == [(answer, False) for answer in "abcd"]


def test_an_error_in_a_with_statement_is_kept():
    with pytest.raises(KeyError), FakeOmp("unused") as omp:
        raise KeyError
    assert not omp.path.exists()


def test_the_users_own_sessions_are_not_continued(pytester, monkeypatch):
    sessions = pytester.mkdir("own")
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(sessions))
    write_test(pytester, f"fake_omp('a'); {TURN}")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
    assert not list(sessions.iterdir())


def test_a_held_call_ends_with_the_test_process(pytester):
    held = "omp.wait_until_held('g'); print(call.pid, flush=True); call.wait()"
    start = "call = subprocess.Popen(['omp', '-p', 'Hi'], stdin=subprocess.DEVNULL)"
    write_test(pytester, f"omp = fake_omp({{'hold': 'g'}}); {start}; {held}")
    command = [sys.executable, "-m", "pytest", "-qs"]
    environment = {**os.environ, "TMPDIR": str(pytester.path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as tests:
        assert int(tests.stdout.readline()) > 0
        tests.terminate()
        # The call has the same stdout, which so ends only when the call does.
        tests.communicate(timeout=60)


def test_a_run_in_which_no_call_reaches_real_omp_fails(pytester, monkeypatch):
    installed = pytester.path / "omp/3.0.0/node_modules/.bin"
    installed.mkdir(parents=True)
    (installed / "omp").symlink_to(TESTS / "e2e/run/omp.sh")
    monkeypatch.setenv("OMPKIT_CACHE", str(pytester.path))
    write_test(pytester, "pass")
    result = pytester.runpytest_subprocess("--omp-version=3.0.0")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert result.errlines[-1].endswith("failed: no call reached real omp")
