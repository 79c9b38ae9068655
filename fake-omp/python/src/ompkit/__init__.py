"""Test programs that drive omp (oh-my-pi). With pytest, ask for the fixture `fake_omp`."""

from ompkit._fixture import Call, FakeOmp, FakeOmpError, FakeOmpFactory
from ompkit._programs import program_path
from ompkit.scenario import Reply, Scenario, Tool

__all__ = [
    "Call",
    "FakeOmp",
    "FakeOmpError",
    "FakeOmpFactory",
    "Reply",
    "Scenario",
    "Tool",
    "program_path",
]
