// The scenario format. `.ci/python/scenario_types.py` writes this from its JSON Schema.

/** Prices in dollars for a million tokens. Each that is left out is 0. */
export interface Cost {
  /** For prompt tokens outside the cache. */
  input?: number;
  /** For completion tokens. */
  output?: number;
  /** For prompt tokens read from the cache. */
  cache_read?: number;
  /** For prompt tokens written to the cache. */
  cache_write?: number;
}

/** A model that omp can switch to, or whose API, prices or abilities differ from the
scenario's. */
export interface ModelEntry {
  /** Its name. */
  name: string;
  /** Its API, in place of the scenario's. */
  api?: "openai-completions" | "anthropic-messages" | "openai-responses";
  /** Its prices, in place of the scenario's. */
  cost?: Cost;
  /** The levels at which it thinks, in place of the scenario's. */
  reasoning?: ReadonlyArray<"minimal" | "low" | "medium" | "high" | "xhigh" | "max">;
  /** Whether it takes images, in place of the scenario's. */
  images?: boolean;
  /** Its context window, in place of the scenario's. */
  context_window?: number;
}

/** Tests of a text. All that are given must hold. */
export interface TextTests {
  /** It contains this text. */
  contains?: string;
  /** It does not contain this text. */
  lacks?: string;
  /** This regular expression is found in it, once the white space around it is trimmed. */
  matches?: string;
}

/** Conditions on a request. All that are given must hold. */
export interface When {
  /** The latest prompt contains this text, or passes these tests. */
  prompt?: string | TextTests;
  /** This model is asked: its `provider/id`, or its id alone. */
  model?: string;
  /** Likewise the system prompt. The fake knows only the part that the driver gave. */
  system?: string | TextTests;
  /** This launch of omp is asking, from 1. Only a launch that asks the model is counted. */
  launch?: number;
  /** The request brings a result of this tool. */
  tool?: string;
  /** It brings results, of `tool` if that is given, which contain this text or pass these tests.
  */
  result?: string | TextTests;
}

/** A tool call. With `result`, `exit_code`, `takes_ms` or `details` it is staged: nothing is
carried out, and omp reports that outcome. */
export interface Tool {
  /** The tool, such as `bash`, `read`, `write`, `todo`, `task` or `yield`. */
  name: string;
  /** Its arguments. omp takes `i` as the intent. */
  args?: Record<string, unknown>;
  /** The arguments as raw text in place of `args`, for a call that is cut off. */
  raw_args?: string;
  /** Real omp carries the call out, whatever it does. The fake refuses it. */
  run?: boolean;
  /** Its output. For `read`, the file's content. */
  result?: string;
  /** It fails, unless this is 0. */
  exit_code?: number;
  /** Its `details`, in place of omp's own. */
  details?: Record<string, unknown>;
  /** How long it takes. */
  takes_ms?: number;
  /** Files, by path and content, to write in the working directory once the call has been
  allowed. */
  writes?: Record<string, string>;
}

/** One block of a reply, as it is written in `blocks`. It has one of `text`, `thinking` and
`tool`. */
export interface Block {
  /** What the model says. */
  text?: string | ReadonlyArray<string>;
  /** What `text` is for. Only on `openai-responses`. */
  phase?: "commentary" | "final_answer";
  /** Reasoning. */
  thinking?: string | ReadonlyArray<string>;
  /** The provider's signature on `thinking`. One is made up if left out. Not on
  `openai-completions`. */
  signature?: string;
  /** A tool call. */
  tool?: Tool;
}

/** The provider's answer to a request that fails. */
export interface HttpError {
  /** The HTTP status. */
  status: number;
  /** `error.message` in the body. */
  message: string;
  /** `error.type` in the body. */
  type?: string;
  /** `error.code` in the body. */
  code?: string;
  /** The `retry-after` header of a 408, 429 or 5xx, in seconds. 0 keeps real omp quick. */
  retry_after?: number;
}

/** Token counts. */
export interface Usage {
  /** Prompt tokens outside the cache. 100 if left out. */
  input?: number;
  /** Completion tokens. 10 if left out. */
  output?: number;
  /** Prompt tokens read from the cache. */
  cache_read?: number;
  /** Prompt tokens written to the cache. */
  cache_write?: number;
  /** How many of the completion tokens were reasoning. `anthropic-messages` does not report it.
  */
  reasoning?: number;
}

/** One reply of the model. Its parts are sent in this order: `thinking`, `text`, `blocks`,
`tool`. */
export interface Reply {
  /** Use this reply only when the latest prompt contains this text, or these conditions hold. */
  when?: string | When;
  /** How often it is used: a number, or `true` for ever. Once if left out. */
  repeat?: boolean | number;
  /** Reasoning. */
  thinking?: string | ReadonlyArray<string>;
  /** The provider's signature on `thinking`. One is made up if left out. Not on
  `openai-completions`. */
  signature?: string;
  /** What the model says. */
  text?: string | ReadonlyArray<string>;
  /** What `text` is for. Only on `openai-responses`. */
  phase?: "commentary" | "final_answer";
  /** Blocks in an order of your own. */
  blocks?: ReadonlyArray<Block>;
  /** A tool call, or a list of them. */
  tool?: Tool | ReadonlyArray<Tool>;
  /** Why the model stops. If left out, `tool_calls` after a call and otherwise `stop`. */
  finish?: "stop" | "length" | "tool_calls" | "content_filter";
  /** An HTTP error in place of a reply. It fails one attempt, omp's hidden retries included. */
  error?: HttpError;
  /** The stream breaks after the last part, with no finish reason. */
  cut?: "eof" | "reset" | "hang";
  /** The tokens reported. */
  usage?: Usage;
  /** How long the model takes to begin. */
  delay_ms?: number;
  /** A gate. The reply waits there, before its first tool call or its end, until it is opened. */
  hold?: string;
}

/** The model's replies to one subagent. */
export interface Child {
  /** The `name` in the `task` call, or `*` for every subagent with no entry of its own. */
  name: string;
  /** Its replies, in order. Each subagent goes through them from the start. */
  reply?: ReadonlyArray<Reply>;
}

/** The outcome of a command that an RPC client sends with `bash`. The command itself is not
run. */
export interface Bash {
  /** The command, exactly as the client sends it. */
  command: string;
  /** Real omp runs the command after all. The fake refuses it. */
  run?: boolean;
  /** Its stdout and stderr. */
  result?: string;
  /** Its exit code. */
  exit_code?: number;
  /** How long it takes, unless `abort_bash` comes first. */
  takes_ms?: number;
}

/** omp's settings. Each that is left out has omp's own default. */
export interface Settings {
  /** `retry.maxRetries`. 0 turns retrying off. */
  retries?: number;
  /** `retry.baseDelayMs`. The fake reports the delay and does not wait. Over 500, it gives a
  client of RPC or ACP mode up to three seconds to call the first retry off. */
  retry_delay_ms?: number;
  /** `task.agentIdleTtlMs`: how long a subagent is idle before it parks. */
  idle_ms?: number;
  /** `async.enabled`: whether `task` returns at once and its subagents run in the background. */
  background?: boolean;
  /** `tools.approvalMode`. */
  approval_mode?: "always-ask" | "write" | "yolo";
  /** `tools.approval`, by tool. `--auto-approve` does not override these. */
  approval?: Record<string, "allow" | "prompt" | "deny">;
  /** `edit.mode`. If left out, it is `replace` in a scenario that has an `edit` with
  `old_string`. */
  edit_mode?: "hashline" | "replace";
  /** `compaction.keepRecentTokens`. */
  keep_recent_tokens?: number;
  /** `autoResume`: a call without `--resume` goes on with the latest session. */
  auto_resume?: boolean;
  /** `model.loopGuard.enabled`: a reply that repeats itself is dropped and asked for again. It is
  off on both players if left out, so that filler text passes. */
  loop_guard?: boolean;
  /** `mcp.enableProjectConfig`: real omp starts the MCP servers that the project names. If left
  out, it does so only in a workspace. */
  project_mcp?: boolean;
  /** The fake passes over extensions, hooks and plugins, which it otherwise refuses. Real omp
  loads them. */
  ignore_extensions?: boolean;
  /** Models as `provider/id`, the default first. With this list, a `--model` that matches no
  model of the scenario is not found. Without it, any is served. */
  models?: ReadonlyArray<string>;
  /** `retry.fallbackChains.default`: the models that omp turns to, in order, when one fails. */
  fallback?: ReadonlyArray<string>;
}

/** A frame that the fake would not send by itself. */
export interface ExtraFrame {
  /** It comes just before this frame. */
  before?: string;
  /** It comes just after this frame. */
  after?: string;
  /** The frame. In a string, `{sessionId}` stands for the latest session that a frame has named.
  */
  frame: Record<string, unknown>;
}

/** What a call that runs no session does in place of its work. */
export interface ProbeFault {
  /** The words with which its arguments begin, such as `--version` or `config get`. */
  command: string;
  /** All that it prints on stdout. */
  stdout?: string;
  /** All that it prints on stderr. */
  stderr?: string;
  /** Its exit code. 0 if left out. */
  exit?: number;
  /** How long it waits first. */
  delay_ms?: number;
  /** It stays alive in place of exiting. */
  hang?: boolean;
}

/** Faults of the process and its bytes. Real omp cannot be made to show them on demand. */
export interface Fault {
  /** The stream ends after this event. `exit`, `signal` and `hang` then apply as at its real end.
  */
  stop_after?: string;
  /** The exit code, whatever happened. */
  exit?: number;
  /** The process dies by this signal in place of exiting. */
  signal?: "HUP" | "INT" | "KILL" | "TERM";
  /** The process stays alive in place of exiting. */
  hang?: boolean;
  /** A line for stderr at the end. */
  stderr?: string;
  /** A line for stderr at the start. If it is more than a pipe holds, nothing else comes until it
  is read. */
  stderr_at_start?: string;
  /** Events that are left out. */
  omit?: ReadonlyArray<string>;
  /** A terminal `agent_end` and a new `agent_start` follow each turn that called a tool. */
  early_agent_end?: boolean;
  /** The last line is cut short. */
  cut_last_line?: "record" | "character";
  /** stdout is written this many bytes at a time, which splits characters. */
  write_bytes?: number;
  /** Each U+FFFD is written as the lone surrogate escape `\ud83d`. */
  lone_surrogates?: boolean;
  /** A line that is not JSON, written before the header and before each `turn_end`. */
  noise?: string;
  /** Bytes glued to the front of the header and of each frame that carries an answer. */
  glue?: string;
  /** The last assistant message gains a thinking block of this size, in each line that has it. */
  pad_bytes?: number;
  /** Every `message_update` repeats the whole message so far. */
  full_updates?: boolean;
  /** stdin is not read first. */
  stdin?: "late" | "never";
  /** A process that holds stdout and stderr open outlives the fake, for at most two minutes. */
  hold_pipes?: boolean;
  /** A command in a process group of its own outlives the fake, for at most two minutes. */
  orphans?: boolean;
  /** `--resume` goes wrong. */
  resume?: "fresh" | "refused";
  /** Frames that are sent beside omp's own. */
  send?: ReadonlyArray<ExtraFrame>;
  /** Calls such as `--version` or `models` that go wrong. No other fault applies to those. */
  probe?: ReadonlyArray<ProbeFault>;
}

/** One of several options. */
export interface Dialog1 {
  method: "select";
  /** The question. */
  title: string;
  /** The possible answers. */
  options: ReadonlyArray<string>;
}

/** Yes or no. */
export interface Dialog2 {
  method: "confirm";
  /** The question. */
  title: string;
  /** What the answer decides. */
  message: string;
}

/** A line of text. */
export interface Dialog3 {
  method: "input";
  /** The question. */
  title: string;
}

/** A slash command. */
export interface Command {
  /** Its name, without the slash. */
  name: string;
  /** Makes it one of omp's own, which prints this as `command_output`. Otherwise it is an
  extension's, and ends with `prompt_result`. */
  output?: string;
  /** The dialogs that an extension's command opens, one after the other. */
  dialog?: ReadonlyArray<Dialog1 | Dialog2 | Dialog3>;
}

/** How the replies to one RPC command misbehave. */
export interface Response {
  /** The command's `type`, or in ACP its method. */
  command: string;
  /** Keeps the reply back until this many later commands have been answered. */
  after?: number;
  /** Keeps the reply back until this gate opens. */
  hold?: string;
  /** Leaves the `id` out. */
  no_id?: boolean;
  /** Only for this command of that type, counting from 1. */
  nth?: number;
  /** Keeps the reply back for this long. The command is carried out at once. */
  delay_ms?: number;
  /** Sends no reply. The command is carried out. */
  never?: boolean;
  /** Sends the reply twice. */
  twice?: boolean;
  /** Sends two replies that nothing waits for first: one with an unknown `id`, and one with none.
  */
  stray?: boolean;
  /** Fails the command with this message, and does not carry it out. */
  error?: string;
  /** The same, after a first reply that says it has succeeded. */
  then_error?: string;
  /** The `code` of that failure. */
  code?: string;
  /** Repeats the `data` of the first reply to a command of this type. */
  stale?: boolean;
  /** Fields that replace, or add to, those of the reply's `data`. */
  data?: Record<string, unknown>;
  /** Adds `data.padding` of this size. */
  pad_bytes?: number;
}

/** A child's transcript on disk. */
export interface Transcript {
  /** Its place in the artifact directory, without `.jsonl`: `Alpha`, `Alpha/Alpha.Kid` or
  `__advisor`. */
  path: string;
  /** The definition that it records. The default is `task`. */
  agent?: string;
  /** Only the header, as a failed spawn leaves it. */
  stub?: boolean;
  /** The child was killed. */
  tombstone?: boolean;
}

/** An agent definition. */
export interface Definition {
  /** What `task` and a turn call it. */
  name: string;
  /** What it is for. */
  description: string;
  /** `bundled`, `user`, `project`, or a word that omp has not used yet. */
  source: string;
}

/** An installed plugin. */
export interface Plugin {
  /** The name of its npm package. */
  name: string;
  /** The version of that package. */
  version: string;
  /** It is turned off. */
  disabled?: boolean;
}

/** What only the fake can do, in RPC mode and in subcommands. */
export interface HostScript {
  /** Hooks that this omp lacks. */
  missing?: ReadonlyArray<"AgentRegistry" | "discoverAgents" | "runSubagentFollowUpTurn" | "finalizeSubagentLifecycle" | "USER_INTERRUPT_LABEL" | "loadSessionMessagesReadOnly" | "read" | "task" | "persistedRosterLatches">;
  /** Hooks that are there in another shape. */
  changed?: ReadonlyArray<"AgentRegistry" | "discoverAgents" | "runSubagentFollowUpTurn" | "finalizeSubagentLifecycle" | "USER_INTERRUPT_LABEL" | "loadSessionMessagesReadOnly" | "read" | "task" | "persistedRosterLatches">;
  /** What releasing a child does. */
  release?: "works" | "ignored" | "undone" | "reopened";
  /** What a `history://` lookup does. */
  lookup?: "works" | "ignored";
  /** Points at which the host waits for the gate of the same name. */
  hold?: ReadonlyArray<"start" | "register" | "attach" | "call" | "definitions" | "revive" | "release" | "lookup">;
  /** Points at which the host throws. */
  throw?: ReadonlyArray<"start" | "register" | "attach" | "call" | "definitions" | "revive" | "release" | "lookup">;
  /** Children run on worker threads, so the bridge's follow-up reaches one as a prompt. Simulated
  from the source of omp 18.17. */
  worker_threads?: boolean;
  /** A turn of the bridge needs no `yield`: the child's last message is its output. Simulated
  from the source of omp 18.10.3. */
  plain_turns?: boolean;
  /** Extensions are loaded only once the gate `load` opens, and omp works meanwhile. Simulated
  from the changelog of omp 18.12.6. */
  load_late?: boolean;
  /** Deletes a child's transcript when the child parks. */
  lose_transcripts?: boolean;
  /** Pads the system prompt in `get_state` to this many KiB. */
  state_kib?: number;
  /** Slash commands that are handled without the model. */
  command?: ReadonlyArray<Command>;
  /** RPC commands whose replies misbehave. */
  response?: ReadonlyArray<Response>;
  /** Children that an earlier process left on disk, written under the first root. */
  transcript?: ReadonlyArray<Transcript>;
  /** Agent definitions, beside the bundled ones and those in `.omp`. */
  definition?: ReadonlyArray<Definition>;
  /** The plugins that `omp plugin list` names. They do nothing. */
  plugin?: ReadonlyArray<Plugin>;
  /** Fields of `omp usage --json`, such as `reports`, in place of the empty ones. */
  usage?: Record<string, unknown>;
}

/** What the model replies, how omp is set up and run, and what should come of it. */
export interface Scenario {
  /** The API that the models speak. `openai-completions` if left out. */
  api?: "openai-completions" | "anthropic-messages" | "openai-responses";
  /** What the models cost. Nothing if left out. */
  cost?: Cost;
  /** The levels at which the models think. If left out, those that omp gives to each name. */
  reasoning?: ReadonlyArray<"minimal" | "low" | "medium" | "high" | "xhigh" | "max">;
  /** Whether the models take images. If left out, what omp gives to each name. */
  images?: boolean;
  /** The models' context window, in tokens, from 50000. If left out, what omp gives to each name.
  */
  context_window?: number;
  /** Further models, and those whose API, prices or abilities differ. */
  model?: ReadonlyArray<ModelEntry>;
  /** The model's replies to the main agent, in order. */
  reply?: ReadonlyArray<Reply>;
  /** The model's replies to subagents. */
  child?: ReadonlyArray<Child>;
  /** What the RPC command `bash` gives. */
  bash?: ReadonlyArray<Bash>;
  /** omp's settings. */
  settings?: Settings;
  /** Each named run goes on in the process and the session that the one before it has left. */
  sequence?: boolean;
  /** Process and byte-level faults. Fake only. */
  fault?: Fault;
  /** Faults of RPC mode and the registry. Fake only. */
  host?: HostScript;
}
