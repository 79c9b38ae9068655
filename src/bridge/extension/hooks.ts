// Reaches omp's objects, and reports how each looks. Only what omp hands the extension is used: an
// imported copy of its runtime would hold another registry.

import { writeSync } from "node:fs";
import type { AgentSession, ExtensionAPI, ExtensionContext, ToolSession } from "@oh-my-pi/pi-coding-agent";
import type { AgentRef, AgentRegistry } from "@oh-my-pi/pi-coding-agent/registry/agent-registry";
import { attempt, type Hook, type Probe } from "./link.ts";

const areFunctions = (...values: unknown[]) => values.every((value) => typeof value === "function");

export class Hooks {
  constructor(
    readonly pi: ExtensionAPI,
    public ctx: ExtensionContext,
  ) {}

  registry(): AgentRegistry | undefined {
    const registry = attempt(() => this.pi.pi.AgentRegistry.global());
    return registry && areFunctions(registry.get, registry.list, registry.onChange) ? registry : undefined;
  }

  /** The entry of the session that this instance of the extension was loaded for. */
  ownRef(): AgentRef | undefined {
    return attempt(() =>
      this.registry()
        ?.list()
        .find((ref) => ref.session?.sessionManager === this.ctx.sessionManager),
    );
  }

  private main: AgentRef | undefined;

  private mainSession(): AgentSession | undefined {
    if (!this.main?.session) this.main = this.ownRef();
    return this.main?.session ?? undefined;
  }

  tool(name: "read" | "task") {
    return this.mainSession()?.getToolByName(name);
  }

  /** The `task` tool's private view of the session, the only way to omp's lifecycle manager. */
  taskSession(): ToolSession | undefined {
    return attempt(() => (this.tool("task") as { session?: ToolSession } | undefined)?.session);
  }

  sessionId(): string | null {
    return attempt(() => this.ctx.sessionManager.getSessionId()) || null;
  }

  /** Not the main entry's `sessionFile`, which a branch leaves behind (18.2.3). */
  root(): string | null {
    return attempt(() => this.ctx.sessionManager.getSessionFile()) || null;
  }

  /** Never stdout, which is omp's RPC stream. */
  warn(warning: string): void {
    attempt(() => this.ctx.ui.notify(warning, "warning"));
    attempt(() => this.pi.logger.warn(warning));
    attempt(() => writeSync(2, `${warning}\n`));
  }

  /** Whether omp remembers a scan of this root. */
  latched(): boolean {
    const registry = this.registry() ?? {};
    const key = Object.getOwnPropertySymbols(registry).find(
      (symbol) => symbol.description === "persistedRosterLatches",
    );
    const latches: unknown = key && Reflect.get(registry, key);
    return latches instanceof Map && latches.has(this.root());
  }

  probe(): Probe {
    const omp = this.pi.pi as Partial<ExtensionAPI["pi"]> | undefined;
    const look = (find: () => unknown, sound: (found: unknown) => boolean = areFunctions): Hook =>
      attempt((): Hook => {
        const found = find();
        return found == null ? "missing" : sound(found) ? "ok" : "changed";
      }) ?? "changed";
    const tool = (name: "read" | "task", sound: () => boolean) =>
      this.mainSession() ? look(() => this.tool(name), sound) : "not_ready";
    return {
      registry: look(
        () => omp?.AgentRegistry,
        () => this.registry() !== undefined,
      ),
      discoverAgents: look(() => omp?.discoverAgents),
      followUpTurn: look(() => omp?.runSubagentFollowUpTurn),
      finalize: look(() => omp?.finalizeSubagentLifecycle),
      interruptLabel: look(
        () => omp?.USER_INTERRUPT_LABEL,
        (label) => typeof label === "string",
      ),
      readTool: tool("read", () => areFunctions(this.tool("read")?.execute)),
      taskTool: tool("task", () => areFunctions(this.taskSession()?.agentLifecycle?.()?.release)),
      loadMessages: look(
        () => omp?.loadSessionMessagesReadOnly && omp.loadEntriesFromFile,
        (entries) => areFunctions(entries, omp?.loadSessionMessagesReadOnly),
      ),
    };
  }
}
