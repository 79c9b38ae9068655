"""Test programs that drive omp (oh-my-pi). With pytest, ask for the fixture `fake_omp`."""

from ompkit._fixture import FakeOmp, FakeOmpFactory
from ompkit._programs import program_path
from ompkit._records import (
    Call,
    Dialog,
    ExtensionError,
    FakeOmpError,
    Message,
    ModelCall,
    OfferedTool,
    Request,
    ToolCall,
    Transcript,
)
from ompkit.scenario import Reply, Scenario, Tool

__all__ = [
    "Call",
    "Dialog",
    "ExtensionError",
    "FakeOmp",
    "FakeOmpError",
    "FakeOmpFactory",
    "Message",
    "ModelCall",
    "OfferedTool",
    "Reply",
    "Request",
    "Scenario",
    "Tool",
    "ToolCall",
    "Transcript",
    "program_path",
]
