"""The fixture `fake_omp`, and the option that moves it onto real omp."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Generator
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from ompkit import FakeOmp, FakeOmpError, FakeOmpFactory, Reply, program_path
from ompkit._fixture import _request

_OPTION, _USUAL_OPTION = "--real-omp", "--omp-version"
_REPLAY_OPTION = "--omp-replay"

_FAKES = pytest.StashKey[list[FakeOmp]]()
_CALL = pytest.StashKey[tuple[pytest.CallInfo[None], pytest.TestReport]]()
_STAND_IN = pytest.StashKey[str]()
_SUMMARY = pytest.StashKey[list[str]]()

# The ids of the calls' reports that are not yet logged, which a verdict can still change.
_unlogged: set[int] = set()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ompkit").addoption(
        _OPTION,
        metavar="VERSION",
        help="play fake_omp's replies to this release of real omp, or `latest`, installed from "
        f"npm. {_USUAL_OPTION} is the same, unless the project has an option of that name",
    )
    parser.getgroup("ompkit").addoption(
        _REPLAY_OPTION,
        metavar="DIR",
        help="with a release: give back the calls that DIR holds, and record the others there",
    )


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, Any, None]:
    # Two options of one name stop pytest, so the usual name is only translated, never registered.
    paths = early_config.known_args_namespace.file_or_dir
    for option, value in pairwise(args):
        if option in (_USUAL_OPTION, _REPLAY_OPTION) and value in paths:
            paths.remove(value)
    yield
    _, unknown = parser.parse_known_and_unknown_args([f"{_USUAL_OPTION}=1"])
    for at, word in enumerate(args):
        if unknown and word.partition("=")[0] == _USUAL_OPTION:
            args[at] = word.replace(_USUAL_OPTION, _OPTION, 1)


def pytest_configure(config: pytest.Config) -> None:
    version, replay = config.getoption(_OPTION), config.getoption(_REPLAY_OPTION)
    if replay is not None and version is None:
        raise pytest.UsageError(f"{_REPLAY_OPTION} needs {_USUAL_OPTION}, the release to record")
    # The workers of pytest-xdist inherit the variables, so `latest` is one release for them all.
    if version is None or hasattr(config, "workerinput"):
        return
    folder = tempfile.TemporaryDirectory(prefix="ompkit-", ignore_cleanup_errors=True)
    config.add_cleanup(folder.cleanup)
    options = [f"--omp-version={version}", "--stand-in", folder.name]
    options += [] if replay is None else [f"--replay={replay}"]
    written = subprocess.run(
        [program_path("ompkit"), "run", *options], stdout=subprocess.PIPE, check=False
    )
    if written.returncode != 0:
        raise pytest.UsageError(f"cannot run on omp {version}; the cause is above")
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    config.stash[_STAND_IN] = os.fsdecode(written.stdout.rstrip(b"\r\n"))
    environment.setenv("OMPKIT_OMP", config.stash[_STAND_IN])
    environment.setenv("OMPKIT_PLAYER", "real")


def pytest_sessionfinish(session: pytest.Session) -> None:
    config = session.config
    if _STAND_IN not in config.stash or config.option.collectonly:
        return
    summary = _request({"summary": config.stash[_STAND_IN]})
    settled = subprocess.CompletedProcess[str]([], 0, stderr="")
    if config.getoption(_REPLAY_OPTION) is not None:
        command = [str(program_path("ompkit")), "run", "--settle", config.stash[_STAND_IN]]
        settled = subprocess.run(command, stderr=subprocess.PIPE, encoding="utf-8", check=False)
    said = [line.split(": ", 1)[-1] for line in settled.stderr.splitlines()]
    config.stash[_SUMMARY] = said + summary["lines"]
    has_failed = summary["failure"] or settled.returncode != 0
    if has_failed and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_unconfigure(config: pytest.Config) -> None:
    # After pytest's own last line, which may say that all has passed.
    for line in config.stash.get(_SUMMARY, []):
        print(f"ompkit: {line}", file=sys.stderr)


def pytest_report_header(config: pytest.Config) -> list[str]:
    version = config.getoption(_OPTION)
    return [] if version is None else [f"fake_omp: real omp {version}, on a scripted model"]


@pytest.fixture
def fake_omp(request: pytest.FixtureRequest) -> FakeOmpFactory:
    """Call it with the model's replies. It gives a `FakeOmp`, and puts that `omp` first on PATH."""
    fakes: list[FakeOmp] = []
    request.node.stash[_FAKES] = fakes
    # For a session that is interrupted.
    request.config.add_cleanup(lambda: _remove(fakes))
    capture = request.config.pluginmanager.getplugin("capturemanager")

    def start(*replies: str | Reply, **options: Any) -> FakeOmp:
        __tracebackhide__ = True
        may_install = options.get("real_only") and capture
        with capture.global_and_fixture_disabled() if may_install else nullcontext():
            fake = FakeOmp(*replies, **options)
        fakes.append(fake)
        if fake.skipped:
            pytest.skip(fake.skipped.removeprefix("skipped: "))
        os.environ["PATH"] = fake.env["PATH"]
        return fake

    return start


@pytest.hookimpl
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    """As pytest's own, but it logs only after the teardown, which may still call omp."""
    hooks = item.config.hook.pytest_runtest_protocol.get_hookimpls()
    # A plugin that runs tests in its own way, as one that reruns them does, must not lose its turn.
    owners = {it.plugin_name for it in hooks if not it.hookwrapper and not it.opts.get("wrapper")}
    if "fake_omp" not in getattr(item, "fixturenames", ()) or len(owners - {"runner"}) > 1:
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for report in runtestprotocol(item, log=False, nextitem=nextitem):
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    _unlogged.discard(id(report))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    fakes = item.stash.get(_FAKES, [])
    if fakes and call.when == "teardown" and call.excinfo is None:
        call.excinfo = _give_verdict(item, fakes)
    report = (yield).get_result()
    if fakes and call.when == "call":
        # Each subtest comes here too, and the test itself last.
        item.stash[_CALL] = call, report
        _unlogged.add(id(report))
    if report.failed:
        live = [fake for fake in fakes if not fake._is_removed]
        report.sections.extend(("Calls of omp", fake.report()) for fake in live)
    if call.when == "teardown":
        _remove(fakes)


def _give_verdict(
    item: pytest.Item, fakes: list[FakeOmp]
) -> pytest.ExceptionInfo[BaseException] | None:
    """Fails a test that has passed. If it is too late for that, gives an error for its teardown."""
    call, report = item.stash.get(_CALL, (None, None))
    if call is None or report is None or call.excinfo is not None:
        return None
    del item.stash[_CALL]
    verdict = pytest.CallInfo.from_call(lambda: _judge(fakes), "call").excinfo
    if verdict is None or id(report) not in _unlogged:
        return verdict
    # The report is made anew, so that `xfail` and other plugins have their say.
    call.excinfo = verdict
    failed = item.ihook.pytest_runtest_makereport(item=item, call=call)
    report.__dict__ = dict(failed.__dict__)
    _unlogged.discard(id(failed))
    return None


def _judge(fakes: list[FakeOmp]) -> None:
    verdicts = []
    for fake in fakes:
        try:
            fake.finish()
        except FakeOmpError as verdict:
            verdicts.append(str(verdict))
    if verdicts:
        pytest.fail("\n\n".join(verdicts), pytrace=False)


def _remove(fakes: list[FakeOmp]) -> None:
    while fakes:
        fake = fakes.pop()
        # Not by restoring PATH, which would bring back what `monkeypatch` has just undone.
        folders = [it for it in os.get_exec_path() if it != str(fake.path.parent)]
        os.environ["PATH"] = os.pathsep.join(folders)
        fake._remove()
