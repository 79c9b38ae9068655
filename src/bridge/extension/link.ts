// The host link, as protocol/src/link.rs defines it, and what every module here shares.

export const VERSION = 1;
export const RESTARTS = 3;

export type Hook = "ok" | "missing" | "changed" | "not_ready";
export type HookName =
  | "registry"
  | "discoverAgents"
  | "followUpTurn"
  | "finalize"
  | "interruptLabel"
  | "readTool"
  | "taskTool"
  | "loadMessages";
export type Probe = Record<HookName, Hook>;

export interface Row {
  id: string;
  generation: number;
  name: string;
  kind: string;
  parentId: string | null;
  status: string;
  live: boolean;
  streaming: boolean;
  activity: string | null;
  historyAgent: string | null;
  sessionFile: string | null;
  sessionId: string | null;
  createdAt: number;
  lastActivity: number;
}

export interface Usage {
  requests: number;
  toolCalls: number;
  tokens: Record<"input" | "output" | "cacheRead" | "cacheWrite" | "total", number>;
  cost: number;
}

export type Outcome =
  | { status: "done" | "moved" }
  | { status: "probed" | "unavailable"; probe: Probe }
  | { status: "definitions"; definitions: { name: string; description: string; source: string }[] }
  | { status: "turned"; output: string; exitCode: number | null; aborted: boolean }
  | { status: "lookedUp"; latched: boolean; error: string | null }
  | { status: "messages"; total: number; messages: object[] }
  | { status: "usage"; usage: Usage }
  | { status: "failed"; message: string };

export type Spawned = {
  type: "spawned";
  id: string;
  generation: number | null;
  agent: string;
  sessionFile: string | null;
};

export type FromHost =
  | { type: "init"; version: number; token: string; dir: string; pid: number; staleInode: string | null }
  | { type: "adopt"; sessionId: string | null; root: string | null; probe: Probe; rows: Row[] }
  | { type: "rows"; changed: Row[]; removed: string[] }
  | Spawned
  | { type: "reply"; call: number; outcome: Outcome };

export interface Target {
  id: string;
  generation: number;
}

export type Op =
  | { name: "probe" }
  | { name: "definitions" }
  | { name: "lookup" }
  | { name: "steer" | "followUp"; target: Target; text: string }
  | { name: "turn"; target: Target; text: string; agent: string }
  | { name: "killLive" | "releaseLive" | "release" | "usage"; target: Target }
  | { name: "messages"; target: Target; offset: number; limit: number };

export type Call = { type: "call"; call: number; sessionId: string; op: Op };

export type ToHost =
  | { type: "listening"; inode: string }
  | { type: "failed"; message: string }
  | { type: "warn"; text: string }
  | Call;

// omp's types describe the pinned release. These keep a frame well-formed on any other.
export const text = (value: unknown): string | null => (typeof value === "string" ? value : null);
export const amount = (value: unknown): number =>
  typeof value === "number" && value > 0 && value < 2 ** 53 ? value : 0;
export const whole = (value: unknown): number => Math.round(amount(value));
export const describe = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** Runs what omp can do without. An exception or a rejection that got out would end omp. */
export function attempt<T>(action: () => T): T | undefined {
  try {
    const result = action();
    if (result instanceof Promise) result.catch(() => {});
    return result;
  } catch {
    return undefined;
  }
}
