import assert from "node:assert/strict";
import { test } from "node:test"; // or from "vitest", or from "bun:test"
import { withFakeOmp } from "ompkit";

const replies = [{ tool: { name: "bash", args: { command: "make clean" } } }, "I will leave it."];
test("a command that the user declines is blocked", withFakeOmp({ replies, realOnly: true }, async (omp) => {
  const chat = await omp.converse("Tidy up.", { extensions: ["guard.ts"], answers: [false] });
  assert.deepEqual([chat.notices, chat.errors], [["Blocked a command."], []]);
  assert.equal(chat.toolCalls[0]?.isError, true);
}));
