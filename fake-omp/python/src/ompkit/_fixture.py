"""A test's own omp. Each step is one run of `fake-omp --fixture`, which holds all the logic."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from subprocess import PIPE, run
from types import TracebackType
from typing import Any, Literal, Protocol

from ompkit._programs import program_path
from ompkit._records import Call, FakeOmpError, Request, Transcript, read_request, read_transcript
from ompkit.scenario import Reply, Scenario

_Name = str | os.PathLike[str]

# What is there before any test has run is the user's, and is kept from omp.
_START = {"cwd": Path.cwd(), "variables": dict(os.environ)}


class FakeOmp:
    """A program named `omp` for one test. Without pytest, use it in a `with` statement.

    Args:
        replies: What the model replies, in order. A string is a reply of that text.
        scenario: A built-in name or a file in place of replies, or further keys beside them.
        recording: A recording, or a folder of them, in place of replies.
        faults: Names from `ompkit scenarios --faults`, or files with a `[fault]` table.
        version: The release of omp to behave as. The default is the newest that the fake knows.
        workspace: A folder in which `write` and `edit` calls change files, as in `tmp_path`.
        allow_unused: Lets the test pass with replies left unused.
        fake_only: Keeps the test off real omp.
        real_only: Always runs the test on real omp, which is installed on first use.
    """

    path: Path
    """The program. It needs no variable, so the code under test may clear its environment."""
    home: Path
    """The folder that stands for `~/.omp`."""
    player: Literal["fake", "real", "replay"]
    """What answers its calls."""
    skipped: str | None
    """Why only the fake can play it, if the suite is running on real omp or a replay."""

    def __init__(
        self,
        *replies: str | Reply,
        scenario: _Name | Scenario | None = None,
        recording: _Name | None = None,
        faults: Sequence[_Name] = (),
        version: str | None = None,
        workspace: _Name | None = None,
        allow_unused: bool = False,
        fake_only: bool = False,
        real_only: bool = False,
    ) -> None:
        __tracebackhide__ = True
        script = {
            "replies": replies,
            "table" if isinstance(scenario, dict) else "scenario": scenario,
            "recording": recording,
            "faults": faults,
            "version": version,
            "workspaces": [] if workspace is None else [workspace],
            "allow_unused": allow_unused,
            "fake_only": fake_only,
            "real_only": real_only,
            "language": "python",
        }
        made = _request({"start": [script, {**_START, "pid": os.getpid()}]})
        self.path, self.home = Path(made["path"]), Path(made["home"])
        self.player, self.skipped = made["player"], made.get("skipped")
        self._is_removed = False

    @property
    def env(self) -> dict[str, str]:
        """This process's environment, with this `omp` first on PATH."""
        return {**os.environ, "PATH": os.pathsep.join([str(self.path.parent), *os.get_exec_path()])}

    @property
    def calls(self) -> list[Call]:
        """The calls so far, in order. One in print mode counts once it has read its stdin."""
        return self._calls("calls")

    @property
    def launches(self) -> list[Call]:
        """Those of the calls that ran a session, in any mode."""
        return self._calls("launches")

    @property
    def probes(self) -> list[Call]:
        """The others: `--version`, `--help` and subcommands."""
        return self._calls("probes")

    @property
    def prompts(self) -> list[str]:
        """The prompts of all the calls."""
        return list(self._step("prompts"))

    @property
    def requests(self) -> list[Request]:
        """What the main agent has sent to the model so far: one request for each reply."""
        __tracebackhide__ = True
        return list(map(read_request, self._step({"requests": None})))

    def requests_of(self, subagent: str) -> list[Request]:
        """The same for the subagent with this id."""
        __tracebackhide__ = True
        return list(map(read_request, self._step({"requests": subagent})))

    @property
    def side_requests(self) -> list[Request]:
        """The requests that took no reply, such as summaries and titles. They need real omp."""
        __tracebackhide__ = True
        return list(map(read_request, self._step("side_requests")))

    def converse(
        self,
        *steps: str | Mapping[str, Any],
        extensions: _Name | Sequence[_Name] = (),
        answers: Sequence[str | bool | None] = (),
        args: Sequence[_Name] = (),
        env: Mapping[str, _Name] | None = None,
        cwd: _Name | None = None,
        timeout: float | None = None,
    ) -> Transcript:
        """Starts omp in RPC mode, plays the steps as its client, and ends it.

        Args:
            steps: Each is a prompt or a slash command, or a step of the scenario format.
            extensions: The files or folders to load.
            answers: For the dialogs, in order: a bool for a `confirm`, else text. None cancels.
            args: Further arguments of omp.
            env: Further variables for omp.
            cwd: Where omp starts. The default is an empty folder of the fixture's.
            timeout: How many seconds it may take in all. The default is 120.
        """
        __tracebackhide__ = True
        plan = {
            "steps": steps,
            "extensions": extensions if isinstance(extensions, list | tuple) else [extensions],
            "answers": answers,
            "args": args,
            "env": dict(env or {}),
            "cwd": cwd,
            "seconds": timeout,
        }
        return read_transcript(self._step({"converse": plan}))

    def wait_until_held(self, gate: str, timeout: float | None = None) -> None:
        """Blocks until a reply with this `hold` waits, for `timeout` seconds or else a minute."""
        __tracebackhide__ = True
        self._step({"wait_until_held": {"gate": gate, "seconds": timeout}})

    def release(self, gate: str) -> None:
        """Opens the gate for good, whether or not a reply has reached it."""
        __tracebackhide__ = True
        self._step({"release": gate})

    def report(self) -> str:
        """What each call was asked and the end of what it printed, for a person to read."""
        return str(self._step("report"))

    def finish(self) -> None:
        """Cleans up, and raises if a reply was left unused or a call could not be played."""
        __tracebackhide__ = True
        self._end("finish")

    def __enter__(self) -> "FakeOmp":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        __tracebackhide__ = True
        if error is None:
            return self.finish()
        # Python 3.10 has no notes.
        add_note = getattr(error, "add_note", partial(print, file=sys.stderr))
        if not self._is_removed:
            add_note(self.report())
        return self._remove()

    def _calls(self, which: str) -> list[Call]:
        return [Call(**{**call, "cwd": Path(call["cwd"])}) for call in self._step(which)]

    def _remove(self) -> None:
        self._end("remove")

    def _end(self, last_step: str) -> None:
        __tracebackhide__ = True
        if not self._is_removed:
            self._is_removed = True
            self._step(last_step)

    def _step(self, step: object) -> Any:
        __tracebackhide__ = True
        return _request({"on": [self.path, step]})


class FakeOmpFactory(Protocol):
    """The type of the pytest fixture `fake_omp`. It takes what `FakeOmp` takes."""

    def __call__(
        self,
        *replies: str | Reply,
        scenario: _Name | Scenario | None = None,
        recording: _Name | None = None,
        faults: Sequence[_Name] = (),
        version: str | None = None,
        workspace: _Name | None = None,
        allow_unused: bool = False,
        fake_only: bool = False,
        real_only: bool = False,
    ) -> FakeOmp: ...


def _request(request: object) -> Any:
    __tracebackhide__ = True
    done = run(
        [program_path("fake-omp"), "--fixture"],
        input=json.dumps(request, default=os.fspath, allow_nan=False),
        stdout=PIPE,
        encoding="utf-8",
        check=False,
    )
    if done.returncode != 0:
        raise FakeOmpError(done.stdout.rstrip() or f"fake-omp exited {done.returncode}")
    return json.loads(done.stdout)
