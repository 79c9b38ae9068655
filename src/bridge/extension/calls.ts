// Carries out the sidecar's calls. The sidecar decided from a copy, so each call is checked again
// here, with no `await` between the check and the act.

import type { AgentDefinition, AgentSession } from "@oh-my-pi/pi-coding-agent";
import type { AgentRef } from "@oh-my-pi/pi-coding-agent/registry/agent-registry";
import type { Hooks } from "./hooks.ts";
import {
  attempt,
  type Call,
  describe,
  type HookName,
  type Op,
  type Outcome,
  type Target,
  text,
} from "./link.ts";
import type { Mirror } from "./mirror.ts";
import { followUp } from "./session.ts";
import { Transcripts } from "./transcript.ts";

const NEEDS: Record<Op["name"], HookName[]> = {
  probe: [],
  definitions: ["discoverAgents"],
  lookup: ["registry", "readTool"],
  steer: ["registry"],
  followUp: ["registry"],
  turn: ["registry", "followUpTurn"],
  killLive: ["registry", "finalize", "interruptLabel"],
  releaseLive: ["registry", "taskTool", "interruptLabel"],
  release: ["registry", "taskTool"],
  messages: ["registry", "loadMessages"],
  usage: ["registry", "loadMessages"],
};

const DONE: Outcome = { status: "done" };
const MOVED: Outcome = { status: "moved" };

export class Calls {
  /** From the latest discovery: a turn needs the object, and the sidecar knows only its name. */
  private definitions: AgentDefinition[] = [];
  private readonly turns = new Map<AbortController, AgentRef>();
  private readonly transcripts = new Transcripts(() => this.hooks.pi.pi);

  constructor(
    private readonly hooks: Hooks,
    private readonly mirror: Mirror,
  ) {}

  async run({ sessionId, op }: Call): Promise<Outcome> {
    const probe = this.hooks.probe();
    if (op.name === "probe") return { status: "probed", probe };
    if (sessionId !== this.hooks.sessionId()) return MOVED;
    if (NEEDS[op.name].some((hook) => probe[hook] !== "ok")) return { status: "unavailable", probe };
    if (op.name === "definitions") return this.discover();
    if (op.name === "lookup") return this.lookUp();

    const ref = this.mirror.find(op.target);
    if (!ref) return MOVED;
    if (op.name === "messages") return this.transcripts.page(ref, op.offset, op.limit);
    if (op.name === "usage") return { status: "usage", usage: await this.transcripts.usage(ref) };
    if (ref.status === "aborted") return MOVED;
    if (op.name === "turn") return this.turn(sessionId, op.target, ref, op.agent, op.text);

    const { session } = ref;
    if (op.name === "release") return session ? MOVED : this.release(ref);
    if (!session) return MOVED;
    switch (op.name) {
      case "steer":
        await session.steer(op.text);
        return DONE;
      case "followUp":
        await followUp(session, op.text);
        return DONE;
      case "killLive":
        await this.abort(ref, session);
        return this.finalize(ref, session);
      case "releaseLive":
        await this.abort(ref, session);
        return this.release(ref);
    }
  }

  hasTurn(id: string): boolean {
    return [...this.turns.values()].some((ref) => ref.id === id);
  }

  private async abort(ref: AgentRef, session: AgentSession): Promise<void> {
    // Without its signal a killed turn ends as a failure that was not aborted (18.2.3).
    for (const [turn, child] of this.turns) if (child === ref) turn.abort();
    await session.abort({ reason: this.hooks.pi.pi.USER_INTERRUPT_LABEL });
  }

  private async finalize({ id }: AgentRef, session: AgentSession): Promise<Outcome> {
    await this.hooks.pi.pi.finalizeSubagentLifecycle({
      id,
      session,
      aborted: true,
      abortKind: "terminate",
      keepAlive: false,
      isolated: false,
      agentIdleTtlMs: 0,
      reviveSession: null,
    });
    return DONE;
  }

  private async release(ref: AgentRef): Promise<Outcome> {
    await this.hooks.taskSession()?.agentLifecycle?.().release(ref.id, ref, { tombstone: true });
    return DONE;
  }

  private async discover(): Promise<Outcome> {
    const roots = attempt(() => this.hooks.taskSession()?.effectiveExtensionRoots?.());
    const { agents } = await this.hooks.pi.pi.discoverAgents(this.hooks.ctx.cwd, undefined, roots);
    const definitions = agents.map(({ name, description, source }) => ({
      name: String(name),
      description: text(description) ?? "",
      source: String(source),
    }));
    this.definitions = agents;
    return { status: "definitions", definitions };
  }

  /** omp scans before it looks an id up. One that nobody has spares it rendering a transcript. */
  private async lookUp(): Promise<Outcome> {
    const nobody = `noli-bridge-${crypto.randomUUID()}`;
    let error: string | null = null;
    try {
      await this.hooks.tool("read")?.execute(nobody, { path: `history://${nobody}` });
    } catch (thrown) {
      if (!describe(thrown).includes(`Unknown agent: ${nobody}`)) error = describe(thrown);
    }
    return { status: "lookedUp", latched: this.hooks.latched(), error };
  }

  private async turn(
    sessionId: string,
    target: Target,
    ref: AgentRef,
    name: string,
    message: string,
  ): Promise<Outcome> {
    const agent = this.definitions.find((definition) => definition.name === name);
    if (!agent) throw new Error("the definition was removed just now");
    const turn = new AbortController();
    this.turns.set(turn, ref);
    try {
      const plain = await this.transcripts.lacksYield(ref);
      // That took time, and a turn on a child that has been killed would reopen it (source of 18.17).
      if (turn.signal.aborted) return { status: "turned", output: "", exitCode: null, aborted: true };
      if (sessionId !== this.hooks.sessionId() || !this.mirror.find(target) || ref.status === "aborted")
        return MOVED;
      const { output, exitCode, aborted } = await this.hooks.pi.pi.runSubagentFollowUpTurn({
        id: ref.id,
        agent,
        message,
        signal: turn.signal,
        // Only with these does the turn show in omp's own subagent events.
        eventBus: this.hooks.pi.events,
        subagentEventBus: this.hooks.taskSession()?.subagentEventBus,
        // Left out, omp waits for a `yield` that such a child cannot call (source of 18.10.3).
        ...(plain && { structured: false }),
      });
      return {
        status: "turned",
        output: text(output) ?? "",
        exitCode: Number.isSafeInteger(exitCode) ? exitCode : null,
        aborted: aborted === true,
      };
    } finally {
      this.turns.delete(turn);
    }
  }
}
