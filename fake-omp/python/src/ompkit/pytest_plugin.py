"""The fixture `fake_omp`, and the option that moves it onto real omp."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from ompkit import FakeOmp, FakeOmpError, FakeOmpFactory, Reply, program_path
from ompkit._fixture import _request

_FAKES = pytest.StashKey[list[FakeOmp]]()
_STAND_IN = pytest.StashKey[str]()
_SUMMARY = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ompkit").addoption(
        "--omp-version",
        metavar="VERSION",
        help="play fake_omp's replies to this release of real omp, or `latest`, installed from npm",
    )


def pytest_configure(config: pytest.Config) -> None:
    version = config.getoption("omp_version")
    # The workers of pytest-xdist inherit the variable, so `latest` is one release for them all.
    if version is None or hasattr(config, "workerinput"):
        return
    folder = tempfile.TemporaryDirectory(prefix="ompkit-", ignore_cleanup_errors=True)
    config.add_cleanup(folder.cleanup)
    options = [f"--omp-version={version}", "--stand-in", folder.name]
    written = subprocess.run(
        [program_path("ompkit"), "run", *options], stdout=subprocess.PIPE, check=False
    )
    if written.returncode != 0:
        raise pytest.UsageError(f"cannot run on omp {version}; the cause is above")
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    config.stash[_STAND_IN] = os.fsdecode(written.stdout.rstrip(b"\r\n"))
    environment.setenv("OMPKIT_OMP", config.stash[_STAND_IN])


def pytest_sessionfinish(session: pytest.Session) -> None:
    config = session.config
    if _STAND_IN not in config.stash or config.option.collectonly:
        return
    summary = _request({"summary": config.stash[_STAND_IN]})
    config.stash[_SUMMARY] = summary["lines"]
    if summary["failure"] and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_unconfigure(config: pytest.Config) -> None:
    # After pytest's own last line, which may say that all has passed.
    for line in config.stash.get(_SUMMARY, []):
        print(f"ompkit: {line}", file=sys.stderr)


def pytest_report_header(config: pytest.Config) -> list[str]:
    version = config.getoption("omp_version")
    return [] if version is None else [f"fake_omp: real omp {version}, on a scripted model"]


@pytest.fixture
def fake_omp(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator[FakeOmpFactory]:
    """Call it with the model's replies. It gives a `FakeOmp`, and puts that `omp` first on PATH."""
    fakes: list[FakeOmp] = []
    request.node.stash[_FAKES] = fakes

    def start(*replies: str | Reply, **options: Any) -> FakeOmp:
        __tracebackhide__ = True
        fake = FakeOmp(*replies, **options)
        fakes.append(fake)
        if fake.skipped:
            pytest.skip(fake.skipped.removeprefix("skipped: "))
        monkeypatch.setenv("PATH", fake.env["PATH"])
        return fake

    yield start
    for fake in fakes:
        fake._remove()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    fakes = [fake for fake in item.stash.get(_FAKES, []) if not fake._is_removed]
    # Here and not in the fixture's teardown, so that the test counts as failed and not as an error.
    if fakes and call.when == "call" and call.excinfo is None:
        call.excinfo = pytest.CallInfo.from_call(lambda: _judge(fakes), "call").excinfo
        fakes = []
    report = (yield).get_result()
    if report.failed:
        report.sections.extend(("Calls of omp", fake.report()) for fake in fakes)


def _judge(fakes: list[FakeOmp]) -> None:
    verdicts = []
    for fake in fakes:
        try:
            fake._judge()
        except FakeOmpError as verdict:
            verdicts.append(str(verdict))
    if verdicts:
        pytest.fail("\n\n".join(verdicts), pytrace=False)
