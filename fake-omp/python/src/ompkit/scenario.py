"""The scenario format. `.ci/python/scenario_types.py` writes this from its JSON Schema."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict


class Cost(TypedDict, total=False):
    """Prices in dollars for a million tokens. Each that is left out is 0."""
    input: float
    """For prompt tokens outside the cache."""
    output: float
    """For completion tokens."""
    cache_read: float
    """For prompt tokens read from the cache."""
    cache_write: float
    """For prompt tokens written to the cache."""


class _ModelEntry(TypedDict):
    name: str
    """Its name."""


class ModelEntry(_ModelEntry, total=False):
    """A model that omp can switch to, or whose API, prices or abilities differ from the
    scenario's."""
    api: Literal["openai-completions", "anthropic-messages", "openai-responses"]
    """Its API, in place of the scenario's."""
    cost: Cost
    """Its prices, in place of the scenario's."""
    reasoning: Sequence[Literal["minimal", "low", "medium", "high", "xhigh", "max"]]
    """The levels at which it thinks, in place of the scenario's."""
    images: bool
    """Whether it takes images, in place of the scenario's."""
    context_window: int
    """Its context window, in place of the scenario's."""


class TextTests(TypedDict, total=False):
    """Tests of a text. All that are given must hold."""
    contains: str
    """It contains this text."""
    lacks: str
    """It does not contain this text."""
    matches: str
    """This regular expression is found in it, once the white space around it is trimmed."""


class When(TypedDict, total=False):
    """Conditions on a request. All that are given must hold."""
    prompt: str | TextTests
    """The latest prompt contains this text, or passes these tests."""
    model: str
    """This model is asked: its `provider/id`, or its id alone."""
    system: str | TextTests
    """Likewise the system prompt. The fake knows only the part that the driver gave."""
    launch: int
    """This launch of omp is asking, from 1. Only a launch that asks the model is counted."""
    tool: str
    """The request brings a result of this tool."""
    result: str | TextTests
    """It brings results, of `tool` if that is given, which contain this text or pass these
    tests."""


class _Tool(TypedDict):
    name: str
    """The tool, such as `bash`, `read`, `write`, `todo`, `task` or `yield`."""


class Tool(_Tool, total=False):
    """A tool call. With `result`, `exit_code`, `takes_ms` or `details` it is staged: nothing is
    carried out, and omp reports that outcome."""
    args: Mapping[str, Any]
    """Its arguments. omp takes `i` as the intent."""
    raw_args: str
    """The arguments as raw text in place of `args`, for a call that is cut off."""
    run: bool
    """Real omp carries the call out, whatever it does. The fake refuses it."""
    result: str
    """Its output. For `read`, the file's content."""
    exit_code: int
    """It fails, unless this is 0."""
    details: Mapping[str, Any]
    """Its `details`, in place of omp's own."""
    takes_ms: int
    """How long it takes."""
    writes: Mapping[str, str]
    """Files, by path and content, to write in the working directory once the call has been
    allowed."""


class Block(TypedDict, total=False):
    """One block of a reply, as it is written in `blocks`. It has one of `text`, `thinking` and
    `tool`."""
    text: str | Sequence[str]
    """What the model says."""
    phase: Literal["commentary", "final_answer"]
    """What `text` is for. Only on `openai-responses`."""
    thinking: str | Sequence[str]
    """Reasoning."""
    signature: str
    """The provider's signature on `thinking`. One is made up if left out. Not on
    `openai-completions`."""
    tool: Tool
    """A tool call."""


class _HttpError(TypedDict):
    status: int
    """The HTTP status."""
    message: str
    """`error.message` in the body."""


class HttpError(_HttpError, total=False):
    """The provider's answer to a request that fails."""
    type: str
    """`error.type` in the body."""
    code: str
    """`error.code` in the body."""
    retry_after: int
    """The `retry-after` header of a 408, 429 or 5xx, in seconds. 0 keeps real omp quick."""


class Usage(TypedDict, total=False):
    """Token counts."""
    input: int
    """Prompt tokens outside the cache. 100 if left out."""
    output: int
    """Completion tokens. 10 if left out."""
    cache_read: int
    """Prompt tokens read from the cache."""
    cache_write: int
    """Prompt tokens written to the cache."""
    reasoning: int
    """How many of the completion tokens were reasoning. `anthropic-messages` does not report it."""


class Reply(TypedDict, total=False):
    """One reply of the model. Its parts are sent in this order: `thinking`, `text`, `blocks`,
    `tool`."""
    when: str | When
    """Use this reply only when the latest prompt contains this text, or these conditions hold."""
    repeat: bool | int
    """How often it is used: a number, or `true` for ever. Once if left out."""
    thinking: str | Sequence[str]
    """Reasoning."""
    signature: str
    """The provider's signature on `thinking`. One is made up if left out. Not on
    `openai-completions`."""
    text: str | Sequence[str]
    """What the model says."""
    phase: Literal["commentary", "final_answer"]
    """What `text` is for. Only on `openai-responses`."""
    blocks: Sequence[Block]
    """Blocks in an order of your own."""
    tool: Tool | Sequence[Tool]
    """A tool call, or a list of them."""
    finish: Literal["stop", "length", "tool_calls", "content_filter"]
    """Why the model stops. If left out, `tool_calls` after a call and otherwise `stop`."""
    error: HttpError
    """An HTTP error in place of a reply. It fails one attempt, omp's hidden retries included."""
    cut: Literal["eof", "reset", "hang"]
    """The stream breaks after the last part, with no finish reason."""
    usage: Usage
    """The tokens reported."""
    delay_ms: int
    """How long the model takes to begin."""
    hold: str
    """A gate. The reply waits there, before its first tool call or its end, until it is opened."""


class _Child(TypedDict):
    name: str
    """The `name` in the `task` call, or `*` for every subagent with no entry of its own."""


class Child(_Child, total=False):
    """The model's replies to one subagent."""
    reply: Sequence[Reply]
    """Its replies, in order. Each subagent goes through them from the start."""


class _Bash(TypedDict):
    command: str
    """The command, exactly as the client sends it."""


class Bash(_Bash, total=False):
    """The outcome of a command that an RPC client sends with `bash`. The command itself is not
    run."""
    run: bool
    """Real omp runs the command after all. The fake refuses it."""
    result: str
    """Its stdout and stderr."""
    exit_code: int
    """Its exit code."""
    takes_ms: int
    """How long it takes, unless `abort_bash` comes first."""


class Settings(TypedDict, total=False):
    """omp's settings. Each that is left out has omp's own default."""
    retries: int
    """`retry.maxRetries`. 0 turns retrying off."""
    retry_delay_ms: int
    """`retry.baseDelayMs`. The fake reports the delay and does not wait. Over 500, it gives a
    client of RPC or ACP mode up to three seconds to call the first retry off."""
    idle_ms: int
    """`task.agentIdleTtlMs`: how long a subagent is idle before it parks."""
    background: bool
    """`async.enabled`: whether `task` returns at once and its subagents run in the background."""
    approval_mode: Literal["always-ask", "write", "yolo"]
    """`tools.approvalMode`."""
    approval: Mapping[str, Literal["allow", "prompt", "deny"]]
    """`tools.approval`, by tool. `--auto-approve` does not override these."""
    edit_mode: Literal["hashline", "replace"]
    """`edit.mode`. If left out, it is `replace` in a scenario that has an `edit` with
    `old_string`."""
    keep_recent_tokens: int
    """`compaction.keepRecentTokens`."""
    auto_resume: bool
    """`autoResume`: a call without `--resume` goes on with the latest session."""
    loop_guard: bool
    """`model.loopGuard.enabled`: a reply that repeats itself is dropped and asked for again. It is
    off on both players if left out, so that filler text passes."""
    project_mcp: bool
    """`mcp.enableProjectConfig`: real omp starts the MCP servers that the project names. If left
    out, it does so only in a workspace."""
    ignore_extensions: bool
    """The fake passes over extensions, hooks and plugins, which it otherwise refuses. Real omp
    loads them."""
    models: Sequence[str]
    """Models as `provider/id`, the default first. With this list, a `--model` that matches no model
    of the scenario is not found. Without it, any is served."""
    fallback: Sequence[str]
    """`retry.fallbackChains.default`: the models that omp turns to, in order, when one fails."""


class _ExtraFrame(TypedDict):
    frame: Mapping[str, Any]
    """The frame. In a string, `{sessionId}` stands for the latest session that a frame has
    named."""


class ExtraFrame(_ExtraFrame, total=False):
    """A frame that the fake would not send by itself."""
    before: str
    """It comes just before this frame."""
    after: str
    """It comes just after this frame."""


class _ProbeFault(TypedDict):
    command: str
    """The words with which its arguments begin, such as `--version` or `config get`."""


class ProbeFault(_ProbeFault, total=False):
    """What a call that runs no session does in place of its work."""
    stdout: str
    """All that it prints on stdout."""
    stderr: str
    """All that it prints on stderr."""
    exit: int
    """Its exit code. 0 if left out."""
    delay_ms: int
    """How long it waits first."""
    hang: bool
    """It stays alive in place of exiting."""


class Fault(TypedDict, total=False):
    """Faults of the process and its bytes. Real omp cannot be made to show them on demand."""
    stop_after: str
    """The stream ends after this event. `exit`, `signal` and `hang` then apply as at its real
    end."""
    exit: int
    """The exit code, whatever happened."""
    signal: Literal["HUP", "INT", "KILL", "TERM"]
    """The process dies by this signal in place of exiting."""
    hang: bool
    """The process stays alive in place of exiting."""
    stderr: str
    """A line for stderr at the end."""
    stderr_at_start: str
    """A line for stderr at the start. If it is more than a pipe holds, nothing else comes until it
    is read."""
    omit: Sequence[str]
    """Events that are left out."""
    early_agent_end: bool
    """A terminal `agent_end` and a new `agent_start` follow each turn that called a tool."""
    cut_last_line: Literal["record", "character"]
    """The last line is cut short."""
    write_bytes: int
    """stdout is written this many bytes at a time, which splits characters."""
    lone_surrogates: bool
    """Each U+FFFD is written as the lone surrogate escape `\\ud83d`."""
    noise: str
    """A line that is not JSON, written before the header and before each `turn_end`."""
    glue: str
    """Bytes glued to the front of the header and of each frame that carries an answer."""
    pad_bytes: int
    """The last assistant message gains a thinking block of this size, in each line that has it."""
    full_updates: bool
    """Every `message_update` repeats the whole message so far."""
    stdin: Literal["late", "never"]
    """stdin is not read first."""
    hold_pipes: bool
    """A process that holds stdout and stderr open outlives the fake, for at most two minutes."""
    orphans: bool
    """A command in a process group of its own outlives the fake, for at most two minutes."""
    resume: Literal["fresh", "refused"]
    """`--resume` goes wrong."""
    send: Sequence[ExtraFrame]
    """Frames that are sent beside omp's own."""
    probe: Sequence[ProbeFault]
    """Calls such as `--version` or `models` that go wrong. No other fault applies to those."""


class _Dialog1(TypedDict):
    method: Literal["select"]
    title: str
    """The question."""
    options: Sequence[str]
    """The possible answers."""


class Dialog1(_Dialog1, total=False):
    """One of several options."""


class _Dialog2(TypedDict):
    method: Literal["confirm"]
    title: str
    """The question."""
    message: str
    """What the answer decides."""


class Dialog2(_Dialog2, total=False):
    """Yes or no."""


class _Dialog3(TypedDict):
    method: Literal["input"]
    title: str
    """The question."""


class Dialog3(_Dialog3, total=False):
    """A line of text."""


class _Command(TypedDict):
    name: str
    """Its name, without the slash."""


class Command(_Command, total=False):
    """A slash command."""
    output: str
    """Makes it one of omp's own, which prints this as `command_output`. Otherwise it is an
    extension's, and ends with `prompt_result`."""
    dialog: Sequence[Dialog1 | Dialog2 | Dialog3]
    """The dialogs that an extension's command opens, one after the other."""


class _Response(TypedDict):
    command: str
    """The command's `type`, or in ACP its method."""


class Response(_Response, total=False):
    """How the replies to one RPC command misbehave."""
    after: int
    """Keeps the reply back until this many later commands have been answered."""
    hold: str
    """Keeps the reply back until this gate opens."""
    no_id: bool
    """Leaves the `id` out."""
    nth: int
    """Only for this command of that type, counting from 1."""
    delay_ms: int
    """Keeps the reply back for this long. The command is carried out at once."""
    never: bool
    """Sends no reply. The command is carried out."""
    twice: bool
    """Sends the reply twice."""
    stray: bool
    """Sends two replies that nothing waits for first: one with an unknown `id`, and one with
    none."""
    error: str
    """Fails the command with this message, and does not carry it out."""
    then_error: str
    """The same, after a first reply that says it has succeeded."""
    code: str
    """The `code` of that failure."""
    stale: bool
    """Repeats the `data` of the first reply to a command of this type."""
    data: Mapping[str, Any]
    """Fields that replace, or add to, those of the reply's `data`."""
    pad_bytes: int
    """Adds `data.padding` of this size."""


class _Transcript(TypedDict):
    path: str
    """Its place in the artifact directory, without `.jsonl`: `Alpha`, `Alpha/Alpha.Kid` or
    `__advisor`."""


class Transcript(_Transcript, total=False):
    """A child's transcript on disk."""
    agent: str
    """The definition that it records. The default is `task`."""
    stub: bool
    """Only the header, as a failed spawn leaves it."""
    tombstone: bool
    """The child was killed."""


class _Definition(TypedDict):
    name: str
    """What `task` and a turn call it."""
    description: str
    """What it is for."""
    source: str
    """`bundled`, `user`, `project`, or a word that omp has not used yet."""


class Definition(_Definition, total=False):
    """An agent definition."""


class _Plugin(TypedDict):
    name: str
    """The name of its npm package."""
    version: str
    """The version of that package."""


class Plugin(_Plugin, total=False):
    """An installed plugin."""
    disabled: bool
    """It is turned off."""


class HostScript(TypedDict, total=False):
    """What only the fake can do, in RPC mode and in subcommands."""
    missing: Sequence[Literal["AgentRegistry", "discoverAgents", "runSubagentFollowUpTurn", "finalizeSubagentLifecycle", "USER_INTERRUPT_LABEL", "loadSessionMessagesReadOnly", "read", "task", "persistedRosterLatches"]]
    """Hooks that this omp lacks."""
    changed: Sequence[Literal["AgentRegistry", "discoverAgents", "runSubagentFollowUpTurn", "finalizeSubagentLifecycle", "USER_INTERRUPT_LABEL", "loadSessionMessagesReadOnly", "read", "task", "persistedRosterLatches"]]
    """Hooks that are there in another shape."""
    release: Literal["works", "ignored", "undone", "reopened"]
    """What releasing a child does."""
    lookup: Literal["works", "ignored"]
    """What a `history://` lookup does."""
    hold: Sequence[Literal["start", "register", "attach", "call", "definitions", "revive", "release", "lookup"]]
    """Points at which the host waits for the gate of the same name."""
    throw: Sequence[Literal["start", "register", "attach", "call", "definitions", "revive", "release", "lookup"]]
    """Points at which the host throws."""
    worker_threads: bool
    """Children run on worker threads, so the bridge's follow-up reaches one as a prompt. Simulated
    from the source of omp 18.17."""
    plain_turns: bool
    """A turn of the bridge needs no `yield`: the child's last message is its output. Simulated from
    the source of omp 18.10.3."""
    load_late: bool
    """Extensions are loaded only once the gate `load` opens, and omp works meanwhile. Simulated
    from the changelog of omp 18.12.6."""
    lose_transcripts: bool
    """Deletes a child's transcript when the child parks."""
    state_kib: int
    """Pads the system prompt in `get_state` to this many KiB."""
    command: Sequence[Command]
    """Slash commands that are handled without the model."""
    response: Sequence[Response]
    """RPC commands whose replies misbehave."""
    transcript: Sequence[Transcript]
    """Children that an earlier process left on disk, written under the first root."""
    definition: Sequence[Definition]
    """Agent definitions, beside the bundled ones and those in `.omp`."""
    plugin: Sequence[Plugin]
    """The plugins that `omp plugin list` names. They do nothing."""
    usage: Mapping[str, Any]
    """Fields of `omp usage --json`, such as `reports`, in place of the empty ones."""


class Scenario(TypedDict, total=False):
    """What the model replies, how omp is set up and run, and what should come of it."""
    api: Literal["openai-completions", "anthropic-messages", "openai-responses"]
    """The API that the models speak. `openai-completions` if left out."""
    cost: Cost
    """What the models cost. Nothing if left out."""
    reasoning: Sequence[Literal["minimal", "low", "medium", "high", "xhigh", "max"]]
    """The levels at which the models think. If left out, those that omp gives to each name."""
    images: bool
    """Whether the models take images. If left out, what omp gives to each name."""
    context_window: int
    """The models' context window, in tokens, from 50000. If left out, what omp gives to each
    name."""
    model: Sequence[ModelEntry]
    """Further models, and those whose API, prices or abilities differ."""
    reply: Sequence[Reply]
    """The model's replies to the main agent, in order."""
    child: Sequence[Child]
    """The model's replies to subagents."""
    bash: Sequence[Bash]
    """What the RPC command `bash` gives."""
    settings: Settings
    """omp's settings."""
    sequence: bool
    """Each named run goes on in the process and the session that the one before it has left."""
    fault: Fault
    """Process and byte-level faults. Fake only."""
    host: HostScript
    """Faults of RPC mode and the registry. Fake only."""
