// Stands between omp and the bridge's extension, and hides or alters what omp hands over. It is
// copied into the extension's folder. `faults.json` there is read at each use, and has the same
// fields as the fake's `[host]` table.

import { readFileSync } from "node:fs";
import type { AgentSession, ExtensionAPI, ExtensionContext, ToolSession } from "@oh-my-pi/pi-coding-agent";
import bridge from "./index.ts";

interface Faults {
  missing?: string[];
  changed?: string[];
  throw?: string[];
  release?: string;
  lookup?: string;
  /** Whether there is a `ctx.agent`, which came with 18.3.2. */
  ctxAgent?: boolean;
}

const faults = (): Faults => JSON.parse(readFileSync(`${import.meta.dir}/faults.json`, "utf8"));

function hook<T>(name: string, sound: T): T | object | undefined {
  const { missing, changed } = faults();
  if (missing?.includes(name)) return undefined;
  return changed?.includes(name) ? {} : sound;
}

function pass(point: string): void {
  if (faults().throw?.includes(point)) throw new Error(`a fault at ${point}`);
}

/** `target` with some properties replaced. Its methods keep their `this`, for its private fields. */
function alter<T extends object>(target: T, changes: Record<string, () => unknown>): T {
  const latches = (key: string | symbol) => String(key) === "Symbol(persistedRosterLatches)";
  return new Proxy({} as T, {
    get(_, key) {
      if (typeof key === "string" && Object.hasOwn(changes, key)) return changes[key]?.();
      const value: unknown = Reflect.get(target, key);
      return typeof value === "function" ? value.bind(target) : value;
    },
    ownKeys: () =>
      Reflect.ownKeys(target).filter((key) => !latches(key) || hook("persistedRosterLatches", true)),
  });
}

function alterExports(omp: ExtensionAPI["pi"]): ExtensionAPI["pi"] {
  const registry = alter(omp.AgentRegistry.global(), {});
  const throwing =
    <A extends unknown[]>(name: string, point: string, real: (...args: A) => unknown) =>
    () =>
      hook(name, async (...args: A) => {
        pass(point);
        return real(...args);
      });
  return alter(omp, {
    AgentRegistry: () => hook("AgentRegistry", { global: () => registry }),
    USER_INTERRUPT_LABEL: () => hook("USER_INTERRUPT_LABEL", omp.USER_INTERRUPT_LABEL),
    loadSessionMessagesReadOnly: () => hook("loadSessionMessagesReadOnly", omp.loadSessionMessagesReadOnly),
    discoverAgents: throwing("discoverAgents", "definitions", omp.discoverAgents),
    runSubagentFollowUpTurn: throwing("runSubagentFollowUpTurn", "revive", omp.runSubagentFollowUpTurn),
    finalizeSubagentLifecycle: throwing(
      "finalizeSubagentLifecycle",
      "release",
      omp.finalizeSubagentLifecycle,
    ),
  });
}

/** The extension reaches the tools through omp's own entry for the session, so that is patched. */
function alterTools(session: AgentSession): void {
  const find = session.getToolByName.bind(session);
  const altered = (name: string) => {
    const tool = find(name);
    if (tool && name === "read") {
      const execute: typeof tool.execute = async (...args) => {
        pass("lookup");
        return faults().lookup === "ignored" ? { content: [] } : tool.execute(...args);
      };
      return hook(name, alter(tool, { execute: () => execute }));
    }
    if (tool && name === "task") {
      const real = Reflect.get(tool, "session") as Required<ToolSession>;
      const release: ReturnType<typeof real.agentLifecycle>["release"] = async (...args) => {
        pass("release");
        return faults().release === "ignored" || real.agentLifecycle().release(...args);
      };
      const view = alter(real, { agentLifecycle: () => () => ({ release }) });
      return hook(name, alter(tool, { session: () => view }));
    }
    return tool;
  };
  Object.assign(session, { getToolByName: altered });
}

let factories = 0;

export default function wrapper(pi: ExtensionAPI): void {
  const main = factories++ === 0;
  const agent = faults().ctxAgent ? { kind: main ? "main" : "sub" } : undefined;
  // With `ctx.agent` the extension must not depend on being loaded first for the top level.
  if (main && agent) bridge(alter(pi, { on: () => () => {} }));
  if (main) {
    pi.on("session_start", () => {
      const session = pi.pi.AgentRegistry.global().get(pi.pi.MAIN_AGENT_ID)?.session;
      if (session) alterTools(session);
    });
  }
  type Handler = (event: unknown, ctx: ExtensionContext) => void;
  const on = (name: "session_start", handler: Handler) =>
    pi.on(name, (event, ctx) => handler(event, alter(ctx, { agent: () => agent })));
  const omp = alterExports(pi.pi);
  bridge(alter(pi, { pi: () => omp, on: () => on }));
}
