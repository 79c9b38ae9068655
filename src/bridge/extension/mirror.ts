// Keeps the sidecar's copy of the registry right.
//
// `onChange` alone is not enough: on 18.1.20 and 18.2.3 a session attaches, starts streaming and
// changes its activity in silence. So each signal marks one entry, and the marked entries are read
// a tick later, when omp has finished changing them. Nothing polls, and nothing runs for a delta.

import type { AgentSession } from "@oh-my-pi/pi-coding-agent";
import type { AgentRef, AgentRegistry } from "@oh-my-pi/pi-coding-agent/registry/agent-registry";
import { attempt, type Row, type Spawned, type Target, text, whole } from "./link.ts";

/** Progress moves `lastActivity` several times a second. By itself that is sent this often. */
const HEARTBEAT_MS = 2000;

interface Entry {
  readonly generation: number;
  /** As last sent. */
  row?: Row;
  /** Kept to tell a restarted sidecar. */
  spawned?: Spawned;
  /** The definition that a reopened child had before it was killed. */
  readonly earlierAgent: string | null;
  watched?: { session: AgentSession; stop(): void } | undefined;
}

export class Mirror {
  private readonly entries = new Map<string, Entry & { ref: AgentRef }>();
  private readonly marked = new Set<string>();
  private generations = 0;
  private registry: AgentRegistry | undefined;
  private unsubscribe: (() => void) | undefined;

  /** @param due called when `changes` has something new to read */
  constructor(private readonly due: () => void) {}

  /** Every row, read afresh. */
  snapshot(registry: AgentRegistry | undefined): Row[] {
    if (registry !== this.registry) {
      this.stop();
      this.registry = registry;
      this.unsubscribe = attempt(() => registry?.onChange(({ ref }) => this.mark(ref.id)));
    }
    for (const id of this.entries.keys()) this.marked.add(id);
    for (const ref of attempt(() => registry?.list()) ?? []) this.marked.add(ref.id);
    this.changes();
    return [...this.entries.values()].flatMap((entry) => entry.row ?? []);
  }

  mark(id: string): void {
    this.marked.add(id);
    this.due();
  }

  progressed(id: string): void {
    const { ref, row } = this.entries.get(id) ?? {};
    const quiet =
      ref &&
      row &&
      text(ref.activity) === row.activity &&
      (ref.session?.isStreaming === true) === row.streaming &&
      ref.lastActivity - row.lastActivity < HEARTBEAT_MS;
    if (!quiet) this.mark(id);
  }

  /** What differs, among the marked entries, from what was last read. */
  changes(): { changed: Row[]; removed: string[] } {
    const changed: Row[] = [];
    const removed: string[] = [];
    for (const id of this.marked) {
      const ref = this.registry?.get(id);
      let entry = this.entries.get(id);
      const earlierAgent = entry && ref && reopens(ref, entry.ref) ? definitionOf(entry) : null;
      if (entry && entry.ref !== ref) {
        entry.watched?.stop();
        this.entries.delete(id);
        entry = undefined;
        if (!ref) removed.push(id);
      }
      if (!ref) continue;
      entry ??= { ref, generation: ++this.generations, earlierAgent };
      this.entries.set(id, entry);
      if (entry.watched?.session !== (ref.session ?? undefined)) {
        entry.watched?.stop();
        entry.watched = ref.session ? this.watch(id, ref.session) : undefined;
      }
      const row = read(ref, entry);
      if (!Bun.deepEquals(row, entry.row)) changed.push(row);
      entry.row = row;
    }
    this.marked.clear();
    return { changed, removed };
  }

  /** The entry that a call means, unless it has been removed or replaced. */
  find({ id, generation }: Target): AgentRef | undefined {
    const entry = this.entries.get(id);
    return entry?.generation === generation && this.registry?.get(id) === entry.ref ? entry.ref : undefined;
  }

  /** The frame for a spawn, or nothing for one that another bus has already brought. */
  spawned(id: string, agent: string, sessionFile: string | null): Spawned | undefined {
    const entry = this.entries.get(id);
    if (entry?.spawned) return undefined;
    const frame: Spawned = { type: "spawned", id, generation: entry?.generation ?? null, agent, sessionFile };
    if (entry && (sessionFile === null || sessionFile === entry.row?.sessionFile)) entry.spawned = frame;
    return frame;
  }

  spawns(): Spawned[] {
    return [...this.entries.values()].flatMap((entry) => entry.spawned ?? []);
  }

  stop(): void {
    attempt(() => this.unsubscribe?.());
    for (const entry of this.entries.values()) entry.watched?.stop();
    this.entries.clear();
    this.registry = this.unsubscribe = undefined;
  }

  /**
   * `isStreaming` outlasts the run state, and only a late `agent_end` marks its end. The events are
   * therefore heard between runs, and not during one, when they are mostly deltas.
   */
  private watch(id: string, session: AgentSession): Entry["watched"] {
    let stopEvents: (() => void) | undefined;
    const hear = (wanted: boolean) => {
      attempt(() => stopEvents?.());
      stopEvents = wanted ? attempt(() => session.subscribe(onEvent)) : undefined;
    };
    const onEvent = (event: { type: string }) => {
      if (event.type === "message_update" && stopStates) hear(false);
      this.mark(id);
    };
    const stopStates = attempt(() =>
      session.subscribeRunState((state) => {
        hear(state !== "running");
        this.mark(id);
      }),
    );
    hear(true);
    const stop = () => {
      hear(false);
      attempt(() => stopStates?.());
    };
    return { session, stop };
  }
}

/** A later omp reopens a killed child as a new entry on the same transcript (source of 18.17). */
function reopens(ref: AgentRef, earlier: AgentRef): boolean {
  return earlier.status === "aborted" && ref.sessionFile != null && ref.sessionFile === earlier.sessionFile;
}

function definitionOf({ row, spawned }: Entry): string | null {
  return row?.historyAgent ?? spawned?.agent ?? null;
}

function read(ref: AgentRef, { generation, earlierAgent }: Entry): Row {
  return {
    id: String(ref.id),
    generation,
    name: text(ref.displayName) ?? String(ref.id),
    kind: String(ref.kind),
    parentId: text(ref.parentId),
    status: String(ref.status),
    live: ref.session != null,
    streaming: ref.session?.isStreaming === true,
    activity: text(ref.activity),
    historyAgent: text(ref.history?.agent) ?? earlierAgent,
    sessionFile: text(ref.sessionFile),
    sessionId: ref.kind === "main" ? text(attempt(() => ref.session?.sessionManager.getSessionId())) : null,
    createdAt: whole(ref.createdAt),
    lastActivity: whole(ref.lastActivity),
  };
}
