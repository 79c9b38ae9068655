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
        (f"fake_omp('a', 'b'); {TURN}", ["*reply 2: ?b?", "*prompt    こんにちは"]),
        (f"fake_omp(); {TURN}", ["Call 1 could not be played: *has run out of replies*"]),
        (f"fake_omp('a'); {TURN}; assert 1 == 2", ["E*1 == 2", "*Calls of omp*", "*stdout    a"]),
        (f"fake_omp(); {TURN}", ['*add a reply, or give the last one `"repeat": True`']),
        (f"fake_omp({{'when': 'こんばんは'}}); {TURN}", ['*the nearest text is "こんにちは"']),
        ("fake_omp(); subprocess.run(['omp', 'stats'])", ["*real omp with `real_only=True`"]),
        ("fake_omp({'txet': 'a'})", ["E*in reply 1: unknown field `txet`*"]),
        ("fake_omp({'hold': 'a'}).wait_until_held('a', 0.01)", ["E*no reply reached the gate a*"]),
    ],
)
def test_a_failure_says_why_and_leaves_only_its_calls(pytester, monkeypatch, body, shown):
    temporary = pytester.mkdir("temporary")
    monkeypatch.setenv("TMPDIR", str(temporary))
    write_test(pytester, body)
    result = pytester.runpytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(shown)
    left = [it.name.rpartition("-")[0] for it in temporary.iterdir()]
    assert left == (["ompkit-calls"] if "subprocess" in str(body) else [])


TEARDOWNS = f"""
import subprocess, pytest

@pytest.fixture
def driver():
    yield
    {TURN}

def test_a_reply_is_used_in_the_teardown(driver, fake_omp):
    fake_omp('a')

def test_a_call_in_the_teardown_runs_out_of_replies(driver, fake_omp):
    fake_omp()

@pytest.mark.xfail(strict=True)
def test_the_verdict_is_expected(fake_omp):
    fake_omp('a')

def test_each_subtest_uses_a_reply(fake_omp, subtests):
    fake_omp({{'when': {{'launch': 2}}, 'text': 'b'}}, 'a')
    for _ in range(2):
        with subtests.test():
            {TURN}
"""


def test_the_verdict_waits_for_subtests_and_teardowns(pytester):
    pytester.makepyfile(TEARDOWNS)
    search_path = os.environ["PATH"]
    result = pytester.runpytest()
    result.assert_outcomes(passed=2, failed=1, xfailed=1)
    result.stdout.fnmatch_lines(["FAILED *teardown_runs_out_of_replies*"])
    assert os.environ["PATH"] == search_path


def test_a_plugin_that_runs_tests_itself_keeps_its_turn(pytester):
    pytester.makeconftest("def pytest_runtest_protocol(item): return None")
    write_test(pytester, "fake_omp('a')")
    pytester.runpytest().assert_outcomes(passed=1, errors=1)


def test_a_projects_own_option_keeps_its_name(pytester):
    pytester.makeconftest("def pytest_addoption(parser): parser.addoption('--omp-version')")
    pytester.makepyfile("def test(pytestconfig): assert pytestconfig.option.omp_version == '^18'")
    pytester.runpytest("--omp-version", "^18").assert_outcomes(passed=1)
    assert pytester.runpytest("--real-omp", "^18").ret == pytest.ExitCode.USAGE_ERROR


def test_a_faults_path_may_have_a_comma(fake_omp, tmp_path):
    (tmp_path / "a,b.toml").write_text("fault.exit = 7")
    fake_omp("a", faults=[tmp_path / "a,b.toml", "stdout-noise"])
    assert subprocess.run(["omp", "-p", "Hi"], capture_output=True).returncode == 7


def test_a_launch_has_its_environment(fake_omp, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "hunter2hunter2")
    omp = fake_omp("a")
    subprocess.check_output(["omp", "--version"])
    subprocess.check_output(["omp", "-p", "Hi"], env={**os.environ, "MODE": "strict"})
    [probe], [launch] = omp.probes, omp.launches
    assert (probe.args, launch.env["MODE"]) == (["--version"], "strict")
    assert (launch.env["MY_API_KEY"], "hunter2" in repr(launch)) == ("hunter2hunter2", False)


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
    write_test(pytester, "import os; assert os.environ['OMPKIT_PLAYER'] == 'real'")
    result = pytester.runpytest_subprocess("--omp-version", "3.0.0")
    result.assert_outcomes(passed=1)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert result.errlines[-1].endswith("failed: no call reached real omp")


def test_real_omp_is_installed_on_first_use_and_says_so(pytester, monkeypatch):
    npm = pytester.mkdir("bin") / "npm"
    installs = f'mkdir -p "$6/node_modules/.bin" && cd "$_" && ln -s {TESTS}/e2e/run/omp.sh omp'
    npm.write_text(f"#!/bin/bash\n{installs} && touch bun")
    npm.chmod(0o755)
    monkeypatch.setenv("PATH", str(npm.parent), prepend=os.pathsep)
    monkeypatch.setenv("OMPKIT_CACHE", str(pytester.path))
    write_test(pytester, "assert fake_omp(real_only=True, version='18.2.3').player == 'real'")
    said = "Installing omp 18.2.3 from npm, for a test that needs real omp"
    for lines in [said], []:
        result = pytester.runpytest_subprocess()
        result.assert_outcomes(passed=1)
        assert result.errlines == lines
