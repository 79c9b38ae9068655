// Reads what a child said and cost, from its session or else its file. Neither revives it.

import type { ExtensionAPI } from "@oh-my-pi/pi-coding-agent";
import type { AgentRef } from "@oh-my-pi/pi-coding-agent/registry/agent-registry";
import { amount, type Outcome, type Usage, whole } from "./link.ts";

type Omp = ExtensionAPI["pi"];

// These bound a line of the link. Both lie above what the sidecar passes on to a client.
const STRING_CHARS = 256 << 10;
const PAGE_CHARS = 2 << 20;

export async function messages(omp: Omp, ref: AgentRef, offset: number, limit: number): Promise<Outcome> {
  const all =
    ref.session?.messages ?? (ref.sessionFile ? await omp.loadSessionMessagesReadOnly(ref.sessionFile) : []);
  const page: object[] = [];
  let chars = 0;
  for (const message of all.slice(offset, offset + limit)) {
    if (chars > PAGE_CHARS) break;
    const json = JSON.stringify(
      { ...message, details: undefined, providerPayload: undefined },
      (_, value: unknown) => (typeof value === "string" ? value.slice(0, STRING_CHARS) : value),
    );
    chars += json.length;
    page.push(JSON.parse(json));
  }
  return { status: "messages", total: all.length, messages: page };
}

/** From the entries, not the messages, which lose what a compaction has summed up. */
export async function usage(omp: Omp, ref: AgentRef): Promise<Outcome> {
  const entries =
    ref.session?.sessionManager.getEntries() ??
    (ref.sessionFile ? await omp.loadEntriesFromFile(ref.sessionFile) : []);
  const tokens = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
  const sum: Usage = { requests: 0, toolCalls: 0, tokens, cost: 0 };
  for (const entry of entries) {
    if (entry.type !== "message" || entry.message.role !== "assistant") continue;
    const { content, usage } = entry.message;
    sum.requests += 1;
    sum.toolCalls += content.filter((block) => block.type === "toolCall").length;
    for (const kind of ["input", "output", "cacheRead", "cacheWrite"] as const)
      tokens[kind] += whole(usage?.[kind]);
    tokens.total += whole(usage?.totalTokens);
    sum.cost += amount(usage?.cost?.total);
  }
  return { status: "usage", usage: sum };
}
