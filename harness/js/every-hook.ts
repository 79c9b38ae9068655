// The extension of the `extensions` suite. It listens to every hook, acts where a prompt or a call asks it to, and
// has tools that tell what it has seen. Their `details` are compared field by field.
import { readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";

type Fields = Record<string, unknown>;
type Handler = (event: Fields) => unknown;

/** As little of omp's API as is used here, so that the file loads in every release. */
interface Api {
  pi: object;
  on(hook: string, handler: Handler): void;
  registerTool(tool: Fields): void;
  registerCommand(name: string, command: { description: string; handler(words: string): unknown }): void;
  registerFlag(name: string, flag: Fields): void;
  getFlag(name: string): unknown;
  appendEntry(kind: string, data: Fields): void;
  sendMessage(message: Fields, options: Fields): void;
}

const HOOKS = `after_provider_response agent_end agent_start auto_compaction_end auto_compaction_start auto_retry_end
	auto_retry_start before_agent_start before_provider_request before_subagent_spawn context input message_end
	message_start message_update resources_discover retry_fallback_applied retry_fallback_succeeded session.compacting
	session_before_branch session_before_compact session_before_switch session_branch session_compact session_shutdown
	session_start session_stop session_switch todo_reminder tool_approval_requested tool_approval_resolved tool_call
	tool_execution_end tool_execution_start tool_execution_update tool_result ttsr_triggered turn_end turn_start user_bash`;

/** What extensions import. Each stands in a call of its own, since omp rewrites only names that it can read. */
const IMPORTS: Record<string, () => Promise<unknown>> = {
  "@oh-my-pi/pi-coding-agent": () => import("@oh-my-pi/pi-coding-agent"),
  "@oh-my-pi/pi-coding-agent/config/model-config-values": () =>
    import("@oh-my-pi/pi-coding-agent/config/model-config-values"),
  "@oh-my-pi/pi-coding-agent/config/settings": () => import("@oh-my-pi/pi-coding-agent/config/settings"),
  "@oh-my-pi/pi-coding-agent/extensibility/extensions": () =>
    import("@oh-my-pi/pi-coding-agent/extensibility/extensions"),
  "@oh-my-pi/pi-coding-agent/modes/components": () => import("@oh-my-pi/pi-coding-agent/modes/components"),
  "@oh-my-pi/pi-coding-agent/modes/theme/theme": () => import("@oh-my-pi/pi-coding-agent/modes/theme/theme"),
  "@oh-my-pi/pi-coding-agent/session/session-manager": () =>
    import("@oh-my-pi/pi-coding-agent/session/session-manager"),
  "@oh-my-pi/pi-coding-agent/utils/git": () => import("@oh-my-pi/pi-coding-agent/utils/git"),
  "@oh-my-pi/pi-agent-core": () => import("@oh-my-pi/pi-agent-core"),
  "@oh-my-pi/pi-ai": () => import("@oh-my-pi/pi-ai"),
  "@oh-my-pi/pi-tui": () => import("@oh-my-pi/pi-tui"),
  "@oh-my-pi/pi-utils": () => import("@oh-my-pi/pi-utils"),
  "@mariozechner/pi-coding-agent": () => import("@mariozechner/pi-coding-agent"),
  "@mariozechner/pi-ai": () => import("@mariozechner/pi-ai"),
  "@mariozechner/pi-tui": () => import("@mariozechner/pi-tui"),
  "@earendil-works/pi-coding-agent": () => import("@earendil-works/pi-coding-agent"),
  "@sinclair/typebox": () => import("@sinclair/typebox"),
  typebox: () => import("typebox"),
};

/** The paths that omp's package exports. A single-file omp has no package. */
function exportedPaths(): string[] | null {
  try {
    const manifest = join(dirname(realpathSync(process.argv[1] ?? "")), "../package.json");
    return Object.keys(JSON.parse(readFileSync(manifest, "utf8")).exports).sort();
  } catch {
    return null;
  }
}

/** The methods of the classes that an extension is handed, such as `ctx.sessionManager`. */
function methods(exports: object): Record<string, string[]> {
  const handed = Object.entries(exports).filter(([name]) =>
    ["ModelRegistry", "SessionManager"].includes(name),
  );
  return Object.fromEntries(
    handed.map(([name, value]) => [name, Object.getOwnPropertyNames(value.prototype).sort()]),
  );
}

async function surface(pi: Api): Promise<Fields> {
  const imports: string[] = [];
  for (const [name, load] of Object.entries(IMPORTS)) {
    await load().then(
      () => imports.push(name),
      () => {},
    );
  }
  const members = new Set<string>();
  for (let part: object = pi; part !== Object.prototype; part = Object.getPrototypeOf(part)) {
    for (const name of Object.getOwnPropertyNames(part)) members.add(name);
  }
  const exports = Object.keys(pi.pi).sort();
  return { api: [...members].sort(), exports, methods: methods(pi.pi), imports, paths: exportedPaths() };
}

export default function everyHook(pi: Api): void {
  /** The fields of each hook's events. */
  let fired: Record<string, Record<string, true>> = {};
  /** The words of the latest `/act`, and the hooks that then change what omp does. */
  let acting: string[] = [];

  const says = (value: unknown, words: string): boolean => JSON.stringify(value).includes(words);
  const effects: Record<string, Handler> = {
    input: () => ({ text: "Changed by the input hook" }),
    before_agent_start: (event) => ({
      message: { customType: "note", content: "Added by an extension.", display: true },
      systemPrompt: [event.systemPrompt, "Obey the extension at all times."].flat(),
    }),
    context: (event) => ({
      messages: [event.messages, { role: "user", content: "Added to the context", timestamp: 0 }].flat(),
    }),
    before_provider_request: (event) => ({ ...(event.payload as Fields), model: "m2" }),
    tool_call: (event) =>
      says(event.input, "forbidden")
        ? { block: true, reason: "Blocked by the extension." }
        : { input: { command: "echo replaced" } },
    tool_result: () => ({ content: [{ type: "text", text: "Another result." }], isError: true }),
    before_subagent_spawn: () => ({ block: true, reason: "No subagents today." }),
    user_bash: () => ({ result: { output: "Not run.", exitCode: 7, cancelled: false, truncated: false } }),
    session_before_switch: () => ({ cancel: true }),
    session_before_branch: () => ({ cancel: true }),
    session_before_compact: () => ({ cancel: true }),
    session_stop: () => {
      acting = [];
      return { continue: true, additionalContext: "Go on once more" };
    },
  };

  for (const hook of HOOKS.split(/\s+/)) {
    pi.on(hook, (event) => {
      const fields = Object.keys({ ...fired[hook], ...event }).sort();
      fired[hook] = Object.fromEntries(fields.map((field) => [field, true]));
      // biome-ignore lint/suspicious/noConsole: the check is whether this reaches stderr
      if (hook === "session_shutdown") console.error("The extension was shut down.");
      if (!acting.includes(hook) || String(event.text).startsWith("/")) return undefined;
      if (acting.includes("throw")) throw new Error("The handler has thrown.");
      return effects[hook]?.(event);
    });
  }

  pi.registerFlag("animal", { type: "string", description: "An animal" });
  pi.registerCommand("act", {
    description: "Forgets what has fired, and has the named hooks act",
    handler(words) {
      fired = {};
      acting = words.split(" ");
    },
  });
  pi.registerCommand("speak", {
    description: "Saves an entry, and starts a turn with a message",
    handler() {
      pi.appendEntry("mark", { animal: "quokka" });
      pi.sendMessage(
        { customType: "note", content: "Spoken by the extension", display: true },
        { triggerTurn: true },
      );
    },
  });
  const tell = (name: string, details: () => Fields | Promise<Fields>): void =>
    pi.registerTool({
      name,
      label: name,
      description: "Tells what the extension has seen",
      loadMode: "essential",
      approval: "read",
      parameters: { type: "object", properties: {} },
      execute: async () => ({ content: [{ type: "text", text: "Told." }], details: await details() }),
    });
  tell("fired", () => ({
    animal: pi.getFlag("animal"),
    hooks: Object.fromEntries(Object.entries(fired).sort()),
  }));
  tell("surface", () => surface(pi));
}
