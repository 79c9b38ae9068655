import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test"; // or from "vitest", or from "bun:test"
import { withFakeOmp } from "ompkit";

test("the review is passed on", withFakeOmp({ replies: ["Looks good."] }, (omp) => {
  const answer = execFileSync(omp.path, ["-p", "Review this."]); // your driver goes here
  assert.equal(answer.toString(), "Looks good.\n");
  assert.deepEqual(omp.prompts, ["Review this."]);
}));
