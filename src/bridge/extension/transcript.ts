// Reads what a child said and cost, from its session or else its file. Neither revives it.

import { statSync } from "node:fs";
import type { AgentSession, ExtensionAPI } from "@oh-my-pi/pi-coding-agent";
import type { AgentRef } from "@oh-my-pi/pi-coding-agent/registry/agent-registry";
import { amount, attempt, type Outcome, type Usage, whole } from "./link.ts";
import { isProxy } from "./session.ts";

type Omp = ExtensionAPI["pi"];
type Message = AgentSession["messages"][number];
type Entry = Awaited<ReturnType<Omp["loadEntriesFromFile"]>>[number];
/** What omp records of one request to a model. */
type Spent = Partial<Extract<Message, { role: "assistant" }>["usage"]>;

// These bound a line of the link. Both lie above what the sidecar passes on to a client.
const STRING_CHARS = 256 << 10;
const PAGE_CHARS = 1 << 20;

/** How many files are kept loaded, and for how long after a page of one was asked for. */
const KEPT_FILES = 4;
const KEPT_MS = 10_000;

interface Loaded {
  /** The file's identity, size and time of change. */
  stamp: string;
  messages: Promise<Message[]>;
  expiry: NodeJS.Timeout;
}

export class Transcripts {
  /** By path, the least recently read first. With it, reading every page loads a file once. */
  private readonly loaded = new Map<string, Loaded>();

  constructor(private readonly omp: () => Omp) {}

  async page(ref: AgentRef, offset: number, limit: number): Promise<Outcome> {
    const all = ref.session?.messages ?? (ref.sessionFile ? await this.load(ref.sessionFile) : []);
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

  /** From the entries where they can be had, since the messages lose what a compaction has summed up. */
  async usage(ref: AgentRef): Promise<Usage> {
    const { session } = ref;
    if (session && !isProxy(session)) return sumOf(session.sessionManager.getEntries());
    if (session && !session.messages.some(({ role }) => role === "compactionSummary"))
      return ownStats(session);
    return sumOf(await this.entriesOnDisk(ref));
  }

  /** Whether the child is known to have no `yield` tool, as is the default from 18.10.2 on. */
  async lacksYield(ref: AgentRef): Promise<boolean> {
    try {
      if (ref.session && !isProxy(ref.session)) return !ref.session.getToolByName("yield");
      const contract = (await this.entriesOnDisk(ref)).findLast((entry) => entry.type === "session_init");
      return contract !== undefined && !contract.tools.includes("yield");
    } catch {
      // A turn does not rest on the transcript loader. omp's default then holds.
      return false;
    }
  }

  private async entriesOnDisk({ sessionFile }: AgentRef): Promise<Entry[]> {
    return sessionFile ? this.omp().loadEntriesFromFile(sessionFile) : [];
  }

  private load(file: string): Promise<Message[]> {
    const found = attempt(() => statSync(file));
    if (!found) return this.omp().loadSessionMessagesReadOnly(file);
    const stamp = `${found.ino}:${found.size}:${found.mtimeMs}`;
    const kept = this.loaded.get(file);
    const messages = kept?.stamp === stamp ? kept.messages : this.omp().loadSessionMessagesReadOnly(file);
    this.forget(file);
    this.loaded.set(file, { stamp, messages, expiry: setTimeout(() => this.forget(file), KEPT_MS).unref() });
    for (const old of [...this.loaded.keys()].slice(0, -KEPT_FILES)) this.forget(old);
    messages.catch(() => this.forget(file));
    return messages;
  }

  private forget(file: string): void {
    clearTimeout(this.loaded.get(file)?.expiry);
    this.loaded.delete(file);
  }
}

function sumOf(entries: Entry[]): Usage {
  const tokens = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
  const sum: Usage = { requests: 0, toolCalls: 0, tokens, cost: 0 };
  for (const entry of entries) {
    if (entry.type !== "message" || entry.message.role !== "assistant") continue;
    sum.requests += 1;
    sum.toolCalls += entry.message.content.filter((block) => block.type === "toolCall").length;
    add(sum, entry.message.usage, 1);
  }
  return sum;
}

/** omp's own figures, less what they count for the child's children (18.3.4). */
function ownStats(session: AgentSession): Usage {
  const stats = session.getSessionStats();
  const sum = { ...sumOf([]), requests: whole(stats.assistantMessages), toolCalls: whole(stats.toolCalls) };
  add(sum, { ...stats.tokens, totalTokens: stats.tokens.total }, 1);
  sum.cost = amount(stats.cost);
  for (const message of session.messages) {
    if (message.role !== "toolResult" || message.toolName !== "task") continue;
    add(sum, (message.details as { usage?: Spent } | undefined)?.usage, -1);
  }
  return sum;
}

function add(sum: Usage, spent: Spent | undefined, sign: 1 | -1): void {
  const { tokens } = sum;
  for (const kind of ["input", "output", "cacheRead", "cacheWrite"] as const)
    tokens[kind] = whole(tokens[kind] + sign * whole(spent?.[kind]));
  tokens.total = whole(tokens.total + sign * whole(spent?.totalTokens));
  sum.cost = amount(sum.cost + sign * amount(spent?.cost?.total));
}
