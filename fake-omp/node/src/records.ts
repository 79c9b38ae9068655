// What a fixture tells a test: its calls, their requests to the model, and a conversation.

/** One start of omp. */
export interface Call {
  /** Its arguments, without the program's name. The value of `--api-key` is redacted. */
  args: string[];
  cwd: string;
  pid: number;
  /** Its variables. A secret is `[redacted]`, unless the test's environment has the same value. */
  readonly env: Record<string, string>;
  /** It ran no session: it was `--version`, `--help` or a subcommand. */
  isProbe: boolean;
  /** Its stdin in print mode. Null if it did not read that. */
  stdin: string | null;
  /** The lines of its stdin in RPC or ACP mode, parsed. */
  commands: unknown[];
  /** What it was asked: on stdin, as arguments or in commands. */
  prompts: string[];
  stdout: string;
  stderr: string;
}

/** One request of omp to the model. Reading a part that the fake does not know throws. */
export interface Request {
  /** As `provider/id`. */
  model: string;
  api: string;
  purpose: "turn" | "retry" | "summary" | "title" | "other";
  subagent: string | null;
  system: string;
  /** The thread, less omp's note of the day and the folder. */
  messages: Message[];
  /** `parameters` is a JSON Schema. */
  tools: { name: string; description: string; parameters: Record<string, unknown> }[];
  /** The body, in the API's own form. */
  raw: Record<string, unknown>;
}

/** One message of a thread. What omp or an extension adds is the user's. */
export interface Message {
  role: "user" | "assistant" | "tool";
  text: string;
  /** Each as a `data:` URL. */
  images: string[];
  toolCalls: { id: string; name: string; args: Record<string, unknown> }[];
  /** The name of the tool whose result it is. */
  tool: string | null;
  toolCallId: string | null;
}

/** What came of `FakeOmp.converse`. */
export interface Transcript {
  /** The last assistant text block that is not blank. */
  answer: string | null;
  /** `isError` is true for a call that failed, or was blocked or denied. */
  toolCalls: {
    name: string;
    args: Record<string, unknown>;
    result: string;
    details: unknown;
    isError: boolean;
  }[];
  /** The text of each notification, and what omp's own slash commands printed. */
  notices: string[];
  dialogs: { method: string; title: string; message: string | null; options: string[] }[];
  /** Each extension that failed at `load`, and each handler that threw at another `event`. */
  errors: { extension: string; event: string; message: string }[];
  /** All that omp sent. */
  frames: Record<string, unknown>[];
}

/** A mistake in a script, a reply left unused, or a call that could not be played. */
export class FakeOmpError extends Error {
  override name = "FakeOmpError";
}

export type Fields = Record<string, unknown>;

/** Renames a record's own keys. What it holds may be the user's data, so that stays as it is. */
function camelCased(record: Fields): Fields {
  const rename = (key: string) => key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [rename(key), value]));
}

export function readCall(given: Fields): Call {
  // Hidden from a runner that prints the call, since it has the user's secrets.
  return Object.defineProperty(camelCased(given), "env", { enumerable: false }) as unknown as Call;
}

export function readRequest(given: Fields): Request {
  const { unknown: _reason, ...request } = given.known as Fields;
  if (request.messages) request.messages = (request.messages as Fields[]).map(camelCased);
  for (const [part, advice] of Object.entries(given.unknown as Record<string, string>)) {
    Object.defineProperty(request, part, {
      get() {
        throw new FakeOmpError(advice);
      },
    });
  }
  return request as unknown as Request;
}

export function readTranscript(given: Fields): Transcript {
  const toolCalls = (given.tool_calls as Fields[]).map(camelCased);
  return { ...camelCased(given), toolCalls } as unknown as Transcript;
}
