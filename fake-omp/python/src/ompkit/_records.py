"""What a fixture tells a test: its calls, their requests to the model, and a conversation."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


class FakeOmpError(AssertionError):
    """A mistake in a script, a reply left unused, or a call that could not be played."""


@dataclass(frozen=True)
class Call:
    """One start of omp."""

    args: list[str]
    """Its arguments, without the program's name. The value of `--api-key` is redacted."""
    cwd: Path
    pid: int
    env: dict[str, str] = field(repr=False)
    """Its variables. A secret is `[redacted]`, unless the test's environment has the same value."""
    is_probe: bool
    """It ran no session: it was `--version`, `--help` or a subcommand."""
    stdin: str | None
    """Its stdin in print mode. None if it did not read that."""
    commands: list[Any]
    """The lines of its stdin in RPC or ACP mode, parsed."""
    prompts: list[str]
    """What it was asked: on stdin, as arguments or in commands."""
    stdout: str
    stderr: str


@dataclass(frozen=True)
class ModelCall:
    """A call that the model has made, as omp sends it back."""

    id: str
    name: str
    args: Any


@dataclass(frozen=True)
class Message:
    """One message of a thread. What omp or an extension adds is the user's."""

    role: Literal["user", "assistant", "tool"]
    text: str
    images: list[str]
    """Each as a `data:` URL."""
    tool_calls: list[ModelCall]
    tool: str | None
    """The name of the tool whose result it is."""
    tool_call_id: str | None


@dataclass(frozen=True)
class OfferedTool:
    """A tool that the model may call."""

    name: str
    description: str
    parameters: Any
    """The JSON Schema of its arguments."""


@dataclass(frozen=True)
class Request:
    """One request of omp to the model. Reading a part that the fake does not know raises."""

    model: str
    """As `provider/id`."""
    api: str
    purpose: Literal["turn", "retry", "summary", "title", "other"]
    subagent: str | None
    _known: dict[str, Any] = field(repr=False)
    _unknown: dict[str, str] = field(repr=False)

    @property
    def system(self) -> str:
        """The system prompt."""
        __tracebackhide__ = True
        return str(self._part("system"))

    @property
    def messages(self) -> list[Message]:
        """The thread, less omp's note of the day and the folder."""
        __tracebackhide__ = True
        return [
            Message(**{**it, "tool_calls": [ModelCall(**call) for call in it["tool_calls"]]})
            for it in self._part("messages")
        ]

    @property
    def tools(self) -> list[OfferedTool]:
        """The tools that the model is offered."""
        __tracebackhide__ = True
        return [OfferedTool(**tool) for tool in self._part("tools")]

    @property
    def raw(self) -> dict[str, Any]:
        """The body, in the API's own form."""
        __tracebackhide__ = True
        return dict(self._part("raw"))

    def _part(self, name: str) -> Any:
        __tracebackhide__ = True
        if name in self._unknown:
            raise FakeOmpError(self._unknown[name])
        return self._known[name]


@dataclass(frozen=True)
class ToolCall:
    """A tool call and its outcome."""

    name: str
    args: Any
    result: str
    details: Any
    is_error: bool
    """It failed, or was blocked or denied."""


@dataclass(frozen=True)
class Dialog:
    """A question to the user."""

    method: Literal["select", "confirm", "input", "editor"]
    title: str
    message: str | None
    options: list[str]


@dataclass(frozen=True)
class ExtensionError:
    """An extension that failed to load, or a handler that threw."""

    extension: str
    event: str
    """The event whose handler threw, or `load`."""
    message: str


@dataclass(frozen=True)
class Transcript:
    """What came of `FakeOmp.converse`."""

    answer: str | None
    """The last assistant text block that is not blank."""
    tool_calls: list[ToolCall]
    notices: list[str]
    """The text of each notification, and what omp's own slash commands printed."""
    dialogs: list[Dialog]
    errors: list[ExtensionError]
    frames: list[dict[str, Any]] = field(repr=False)
    """All that omp sent."""


def read_request(given: dict[str, Any]) -> Request:
    known = given["known"]
    names = known["model"], known["api"], known["purpose"], known["subagent"]
    return Request(*names, known, given["unknown"])


def read_transcript(given: dict[str, Any]) -> Transcript:
    kinds = {"tool_calls": ToolCall, "dialogs": Dialog, "errors": ExtensionError}
    lists = {name: [kind(**it) for it in given[name]] for name, kind in kinds.items()}
    return Transcript(**{**given, **lists})
