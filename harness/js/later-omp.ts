// Simulates, in a release that can be run, what later ones do by their source.

import { rmSync } from "node:fs";
import type { AgentSession, ExtensionAPI, ToolSession } from "@oh-my-pi/pi-coding-agent";
import type { AgentRef, AgentRegistry } from "@oh-my-pi/pi-coding-agent/registry/agent-registry";
import { alter } from "./staging.ts";

type Omp = ExtensionAPI["pi"];
type Turn = Omp["runSubagentFollowUpTurn"];

const views = new WeakMap<object, object>();
const originals = new WeakMap<object, object>();

/** The same view each time, since the extension tells entries and sessions apart by identity. */
function viewOf<T extends object>(original: T, changes: Record<string, () => unknown>): T {
  const view = views.get(original) ?? alter(original, changes);
  views.set(original, view);
  originals.set(view, original);
  return view as T;
}

/** What omp must be given back in place of a view. */
export const originalOf = <T>(view: T): T => (originals.get(view as object) as T | undefined) ?? view;

/** A session as the main thread has it when its child is on a worker and nobody subscribes (18.17). */
function proxyOf(session: AgentSession): AgentSession {
  return viewOf(session, {
    followUp: () => undefined,
    getToolByName: () => () => undefined,
    sessionManager: () => alter(session.sessionManager, { getEntries: () => () => [] }),
  });
}

export function withChildrenOnWorkers(registry: AgentRegistry): AgentRegistry {
  const onWorker = (ref: AgentRef | undefined) =>
    ref?.kind === "sub" ? viewOf(ref, { session: () => ref.session && proxyOf(ref.session) }) : ref;
  return alter(registry, {
    get: () => (id: string) => onWorker(registry.get(id)),
    list: () => () => registry.list().map(onWorker),
  });
}

/** Transcripts whose children were given no `yield` (18.10.2). */
export function withoutYield(load: Omp["loadEntriesFromFile"]): Omp["loadEntriesFromFile"] {
  return async (...args) =>
    (await load(...args)).map((entry) =>
      entry.type === "session_init"
        ? { ...entry, tools: entry.tools.filter((name) => name !== "yield") }
        : entry,
    );
}

/** A turn that ends at the child's last message if it is told `structured: false` (18.10.3). */
export function withPlainTurns(omp: Omp): (options: Parameters<Turn>[0]) => Promise<object> {
  return async (options) => {
    if (Reflect.get(options, "structured") !== false) return omp.runSubagentFollowUpTurn(options);
    const task = omp.AgentRegistry.global().get(omp.MAIN_AGENT_ID)?.session?.getToolByName("task");
    const { agentLifecycle } = Reflect.get(task ?? {}, "session") as Required<ToolSession>;
    const session = await agentLifecycle().ensureLive(options.id);
    await session.prompt(options.message);
    return { output: session.getLastAssistantText(), exitCode: 0, aborted: false };
  };
}

/** What a message to a killed child does (18.17). */
export function reopenKilled(registry: AgentRegistry): void {
  for (const ref of registry.list().filter(({ status }) => status === "aborted")) {
    rmSync(`${ref.sessionFile}.tombstone`);
    registry.register({ ...ref, status: "parked", session: null });
  }
}

/** Evaluates the extension again, here and in a worker. Gives the token that the worker is left with. */
export async function loadAgain(pi: ExtensionAPI, launchEnv: Record<string, string>): Promise<string> {
  const again = "./factory.ts?again";
  const { noliBridge }: typeof import("./factory.ts") = await import(again);
  noliBridge(pi);
  const worker = new Worker(`${import.meta.dir}/worker.ts`, { env: launchEnv });
  return new Promise<string>((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = ({ message }) => reject(new Error(message));
  }).finally(() => worker.terminate());
}
