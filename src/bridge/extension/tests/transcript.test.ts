import { afterAll, expect, mock, test } from "bun:test";
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { Transcripts } from "../transcript.ts";

const dir = mkdtempSync(`${tmpdir()}/ompkit-transcript-`);
afterAll(() => rmSync(dir, { recursive: true }));

function parked(name: string) {
  writeFileSync(`${dir}/${name}`, "");
  return { sessionFile: `${dir}/${name}`, session: null };
}

const reading = (omp: object) => new Transcripts(() => omp as never);
const spent = (input: number) => ({ input, totalTokens: input, cost: { total: input / 4 } });
const reply = (input: number) => ({
  type: "message",
  message: { role: "assistant", content: [], usage: spent(input) },
});
const contract = (...tools: string[]) => ({ type: "session_init", tools });

test("every page of a file comes from one load, until the file changes", async () => {
  const load = mock(async () => Array.from({ length: 30 }, (_, index) => ({ index })));
  const transcripts = reading({ loadSessionMessagesReadOnly: load });
  const children = [parked("a"), parked("b")] as const;
  for (let offset = 0; offset < 30; offset++) {
    for (const child of children) {
      const page = await transcripts.page(child as never, offset, 1);
      expect(page).toEqual({ status: "messages", total: 30, messages: [{ index: offset }] });
    }
  }
  expect(load).toHaveBeenCalledTimes(2);
  appendFileSync(children[0].sessionFile, "more");
  await transcripts.page(children[0] as never, 0, 1);
  expect(load).toHaveBeenCalledTimes(3);
});

test("only the four files read last are kept", async () => {
  const load = mock(async () => []);
  const transcripts = reading({ loadSessionMessagesReadOnly: load });
  const children = ["a", "b", "c", "d", "e"].map(parked);
  for (const index of [0, 1, 2, 3, 0, 4, 0, 1]) await transcripts.page(children[index] as never, 0, 1);
  expect(load).toHaveBeenCalledTimes(6);
});

test("a load that failed is tried again", async () => {
  const load = mock(async () => []).mockRejectedValueOnce(new Error("busy"));
  const transcripts = reading({ loadSessionMessagesReadOnly: load });
  const child = parked("a") as never;
  await expect(transcripts.page(child, 0, 1)).rejects.toThrow("busy");
  expect(await transcripts.page(child, 0, 1)).toMatchObject({ total: 0 });
});

test.each([
  ["its stats", [], 1, 40],
  [
    "its stats, less its children",
    [{ role: "toolResult", toolName: "task", details: { usage: spent(32) } }],
    1,
    8,
  ],
  ["its file after a compaction", [{ role: "compactionSummary" }], 2, 300],
])("a proxy's usage comes from %s", async (_, messages, requests, input) => {
  const session = {
    messages,
    sessionManager: { getEntries: () => [] },
    getSessionStats: () => ({
      assistantMessages: 1,
      toolCalls: 0,
      tokens: { input: 40, total: 40 },
      cost: 10,
    }),
  };
  const transcripts = reading({ loadEntriesFromFile: async () => [reply(100), reply(200)] });
  const usage = await transcripts.usage({ ...parked("a"), session } as never);
  expect(usage).toMatchObject({ requests, tokens: { input, total: input }, cost: input / 4 });
});

const local = (tool?: object) => ({ followUp() {}, getToolByName: () => tool });

test.each<[string, object | null, object[] | undefined, boolean]>([
  ["a live child with the tool", local({}), [contract()], false],
  ["a live child without it", local(), [contract("yield")], true],
  ["a proxy, whose tools are stale", { getToolByName: () => undefined }, [contract("yield")], false],
  ["a parked child with the tool", null, [contract("read", "yield")], false],
  ["a parked child without it", null, [contract("read")], true],
  ["a transcript with no contract", null, [], false],
  ["an omp with no loader", null, undefined, false],
])("whether yield is lacking: %s", async (_, session, entries, lacks) => {
  const transcripts = reading({ loadEntriesFromFile: entries && (async () => entries) });
  expect(await transcripts.lacksYield({ ...parked("a"), session } as never)).toBe(lacks);
});
