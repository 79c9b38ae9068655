// What the extension is told: its settings, and an order for each call. `harness/src/staging.rs` has
// the other side.

import { readFileSync } from "node:fs";

export type Arguments = Record<string, unknown>;

interface Settings {
  /** Where orders are asked for. */
  url: string;
  /** The tools that have a call which may be staged. */
  watched: string[];
  /** The scenario's other tools. Their calls go on at once, so that their frames keep their order. */
  unwatched: string[];
  /** Tools that have a scripted `result`, and that nobody may provide. */
  madeUp: string[];
  /** The commands of an RPC client, by the harmless ones that omp is sent in their place. */
  commands: Record<string, string>;
}

export interface Attempt {
  call: string;
  /** The call within which this one is made, as when an extension's tool invokes omp's own. */
  within: string | undefined;
  tool: string;
  isOmps: boolean;
  args: Arguments;
  cwd: string;
  extensionTools: string[];
}

export interface Outcome {
  /** In whose form it is reported: that of one of omp's tools, or as the text that is given. */
  form: "bash" | "read" | "write" | "given";
  /** For `bash`, arguments that give the outcome and do nothing else. */
  args: Arguments;
  text: string | null;
  failed: boolean;
  takesMs: number;
  details: object | null;
}

export interface Order {
  /** Without one the call happens. */
  staged: Outcome | null;
  /** The scenario has files for the server to write once the call has ended. */
  writes: boolean;
}

export const settings: Settings = JSON.parse(readFileSync(`${import.meta.dir}/settings.json`, "utf8"));

// An extension under test may replace the global one.
const send = globalThis.fetch;

/** It throws unless the server has agreed, so that a call with no order is never carried out. */
async function post(step: string, attempt: Attempt): Promise<Order> {
  const response = await send(`${settings.url}/${step}`, { method: "POST", body: JSON.stringify(attempt) });
  if (!response.ok) throw new Error(`ompkit: ${await response.text()}`);
  return (await response.json()) as Order;
}

export const askOrder = (attempt: Attempt): Promise<Order> => post("order", attempt);

export const reportEnd = (attempt: Attempt): Promise<Order> => post("end", attempt);
