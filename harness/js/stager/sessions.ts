// Puts a guard on the tools of every session in this thread, also of those that load no extension, and
// marks each request of such a session. The scripted model hands a call out only against that mark.

import { AsyncLocalStorage } from "node:async_hooks";
import type { ExtensionAPI } from "@oh-my-pi/pi-coding-agent";
import { type Attempt, askOrder, reportEnd, settings } from "./orders.ts";
import { type Execute, stage, type Tool } from "./outcomes.ts";

/** The field of a request that lists the tools which are guarded. */
const MARK = "ompkit_staged";

const INSTALLED = Symbol.for("ompkit.stager");

type FindOwnTool = (name: string) => { tool: Tool } | undefined;

/** omp makes one for each session. */
interface Runner {
  cwd: string;
  getAllRegisteredTools(): { definition: { name: string } }[];
  setNativeToolResolver(find: FindOwnTool): void;
  emitBeforeProviderRequest(request: object, ...rest: unknown[]): Promise<object>;
  emitUserBash(event: { command: string }): Promise<unknown>;
}

/** It asks for approval and runs the hooks, and then calls its tool. */
interface Wrapper {
  tool: Tool;
  runner: Runner;
  execute: Execute;
}

interface Transcript {
  appendMessage(message: { role: string; command: string }, ...rest: unknown[]): unknown;
}

/** What we use of the exports of omp's package. If one is missing, no request gets the mark. */
interface Omp {
  BUILTIN_TOOLS: object;
  ExtensionRunner: { prototype: Runner };
  ExtensionToolWrapper: { prototype: Wrapper };
  SessionManager: { prototype: Transcript };
}

const guarded = new WeakSet<Tool>();
const classesOfOwnTools = new Set<unknown>();
const currentCall = new AsyncLocalStorage<string>();

const extensionTools = (runner: Runner): string[] =>
  runner.getAllRegisteredTools().map(({ definition }) => definition.name);

const clientCommand = (sent: string): string => settings.commands[sent] ?? sent;

/** Replaces a method by one that is given the original. */
function around<T extends object, K extends keyof T>(
  target: T,
  key: K,
  make: (original: T[K]) => T[K],
): void {
  if (typeof target[key] !== "function") throw new Error(`ompkit: this omp has no ${String(key)}`);
  Object.defineProperty(target, key, { value: make(target[key]), configurable: true, writable: true });
}

function guard(tool: Tool, runner: Runner, isOmps: boolean): void {
  const isWatched = isOmps ? !settings.unwatched.includes(tool.name) : settings.watched.includes(tool.name);
  if (guarded.has(tool) || !isWatched) return;
  around(tool, "execute", (execute) => async (call, args, ...rest) => {
    const attempt: Attempt = {
      call,
      within: currentCall.getStore(),
      tool: tool.name,
      isOmps,
      args,
      cwd: runner.cwd,
      extensionTools: extensionTools(runner),
    };
    const order = await askOrder(attempt);
    const ended = async (): Promise<void> => void (order.writes && (await reportEnd(attempt)));
    if (order.staged) return stage({ tool, execute, attempt, rest, outcome: order.staged, ended });
    return currentCall.run(call, () => execute.call(tool, call, args, ...rest)).finally(ended);
  });
  guarded.add(tool);
}

/** omp's own tools are guarded themselves, because an extension's tool can invoke one directly. */
function guardSession(runner: Runner, find: FindOwnTool, names: string[]): void {
  const guardOwnTools = (): string[] =>
    names.filter((name) => {
      const tool = find(name)?.tool;
      if (!tool) return false;
      if (tool.constructor !== Object) classesOfOwnTools.add(tool.constructor);
      guard(tool, runner, true);
      return true;
    });
  guardOwnTools();
  around(runner, "emitBeforeProviderRequest", (emit) => async (request, ...rest) => {
    const mark = { [MARK]: [...guardOwnTools(), ...extensionTools(runner)] };
    // On `openai-completions`, 17.3.5 sends the request that it has, and does not wait for this one.
    return { ...(await emit.call(runner, Object.assign(request, mark), ...rest)), ...mark };
  });
}

function install(omp: Omp): void {
  const names = Object.keys(omp.BUILTIN_TOOLS);
  around(
    omp.ExtensionToolWrapper.prototype,
    "execute",
    (execute) =>
      async function (this: Wrapper, ...args) {
        guard(this.tool, this.runner, classesOfOwnTools.has(this.tool.constructor));
        return execute.apply(this, args);
      },
  );
  around(
    omp.ExtensionRunner.prototype,
    "setNativeToolResolver",
    (set) =>
      function (this: Runner, find) {
        set.call(this, find);
        guardSession(this, find, names);
      },
  );
}

/** Hooks and the conversation get the command that the client sent, and not the harmless one. */
function restoreClientCommands(omp: Omp): void {
  around(
    omp.ExtensionRunner.prototype,
    "emitUserBash",
    (emit) =>
      function (this: Runner, event) {
        return emit.call(this, { ...event, command: clientCommand(event.command) });
      },
  );
  around(
    omp.SessionManager.prototype,
    "appendMessage",
    (append) =>
      function (this: Transcript, message, ...rest) {
        if (message.role === "bashExecution") message.command = clientCommand(message.command);
        return append.call(this, message, ...rest);
      },
  );
}

/** It waits for a prompt, so that the host, extensions and MCP servers have registered theirs. */
function makeUpMissingTools(pi: ExtensionAPI): void {
  pi.on("before_agent_start", () => {
    const provided = pi.getAllTools().map((tool) => tool.name ?? tool);
    for (const name of settings.madeUp.filter((name) => !provided.includes(name))) {
      pi.registerTool({
        name,
        label: name,
        description: "A tool of the test's scenario.",
        parameters: pi.zod.object({}).passthrough(),
        loadMode: "essential",
        approval: "write",
        execute: () => Promise.reject(new Error(`Tool ${name} not found`)),
      });
    }
  });
}

/** omp calls this for each session that loads extensions, and may evaluate the module again for it. */
export function stager(pi: ExtensionAPI): void {
  const omp = pi.pi as unknown as Omp;
  if (!(INSTALLED in omp.ExtensionRunner)) {
    Object.assign(omp.ExtensionRunner, { [INSTALLED]: true });
    install(omp);
    if (Object.keys(settings.commands).length > 0) restoreClientCommands(omp);
  }
  if (settings.madeUp.length > 0) makeUpMissingTools(pi);
}
