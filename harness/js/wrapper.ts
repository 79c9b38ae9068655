// Stands between omp and the bridge's extension, and hides or alters what omp hands over. It is
// copied into the extension's folder, with the modules that it uses.

import type { AgentSession, ExtensionAPI, ExtensionContext, ToolSession } from "@oh-my-pi/pi-coding-agent";
import {
  loadAgain,
  originalOf,
  reopenKilled,
  withChildrenOnWorkers,
  withoutYield,
  withPlainTurns,
} from "./later-omp.ts";
import { alter, faults, hook, isOpen, pass } from "./staging.ts";

type Omp = ExtensionAPI["pi"];

function alterExports(omp: Omp): Omp {
  const real = omp.AgentRegistry.global();
  const registry = faults().worker_threads ? withChildrenOnWorkers(real) : alter(real, {});
  const throwing = <A extends unknown[]>(name: string, point: string, sound: (...args: A) => unknown) =>
    hook(name, async (...args: A) => {
      pass(point);
      return sound(...args);
    });
  const finalize: Omp["finalizeSubagentLifecycle"] = (args) =>
    omp.finalizeSubagentLifecycle({ ...args, session: originalOf(args.session) });
  const turn = () => (faults().plain_turns ? withPlainTurns(omp) : omp.runSubagentFollowUpTurn);
  return alter(omp, {
    AgentRegistry: () => hook("AgentRegistry", { global: () => registry }),
    USER_INTERRUPT_LABEL: () => hook("USER_INTERRUPT_LABEL", omp.USER_INTERRUPT_LABEL),
    loadSessionMessagesReadOnly: () => hook("loadSessionMessagesReadOnly", omp.loadSessionMessagesReadOnly),
    loadEntriesFromFile: () =>
      faults().plain_turns ? withoutYield(omp.loadEntriesFromFile) : omp.loadEntriesFromFile,
    discoverAgents: () => throwing("discoverAgents", "definitions", omp.discoverAgents),
    runSubagentFollowUpTurn: () => throwing("runSubagentFollowUpTurn", "revive", turn()),
    finalizeSubagentLifecycle: () => throwing("finalizeSubagentLifecycle", "release", finalize),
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
      const lifecycle = real.agentLifecycle();
      const release: typeof lifecycle.release = async (id, ref, options) => {
        pass("release");
        return faults().release === "ignored" || lifecycle.release(id, originalOf(ref), options);
      };
      const view = alter(real, { agentLifecycle: () => () => alter(lifecycle, { release: () => release }) });
      return hook(name, alter(tool, { session: () => view }));
    }
    return tool;
  };
  Object.assign(session, { getToolByName: altered });
}

/** What the extension is given in place of `pi`. */
function alterApi(pi: ExtensionAPI, main: boolean): ExtensionAPI {
  const agent = faults().ctxAgent ? { kind: main ? "main" : "sub" } : undefined;
  type Handler = (event: unknown, ctx: ExtensionContext) => void;
  const on = (name: "session_start", handler: Handler) =>
    pi.on(name, (event, ctx) => handler(event, alter(ctx, { agent: () => agent })));
  const omp = alterExports(pi.pi);
  return alter(pi, { pi: () => omp, on: () => on });
}

const launchEnv = { ...process.env } as Record<string, string>;
const entry = "./index.ts";
const load = async () => ((await import(entry)) as typeof import("./index.ts")).default;
let bridge = faults().load_late ? undefined : await load();
let factories = 0;

export default function wrapper(pi: ExtensionAPI): void {
  if (factories++ > 0) {
    bridge?.(alterApi(pi, false));
    return;
  }
  // With `ctx.agent` the extension must not depend on being loaded first for the top level.
  if (faults().ctxAgent) bridge?.(alter(pi, { on: () => () => {} }));
  pi.on("session_start", () => {
    const session = pi.pi.AgentRegistry.global().get(pi.pi.MAIN_AGENT_ID)?.session;
    if (session) alterTools(session);
  });
  pi.registerCommand("move-in-tree", {
    async handler(entry, ctx) {
      const { cancelled } = await ctx.navigateTree(entry);
      if (!cancelled) ctx.ui.notify("Moved in the tree", "info");
    },
  });
  // What waits for a gate happens when the main agent next works, so that nothing here polls.
  pi.on("turn_start", () => {
    if (faults().release === "reopened" && isOpen("reopen")) reopenKilled(pi.pi.AgentRegistry.global());
  });
  pi.on("agent_start", async (_event, ctx) => {
    if (bridge || !isOpen("load")) return;
    bridge = await load();
    bridge(alterApi(pi, true));
    if (await loadAgain(alterApi(pi, true), launchEnv)) ctx.ui.notify("A worker has the token", "warning");
  });
  bridge?.(alterApi(pi, true));
}
