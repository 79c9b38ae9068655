// Jest loads CommonJS, and runs it in a realm of its own.

const assert = require("node:assert");
const { execFileSync } = require("node:child_process");
const { withFakeOmp } = require("ompkit");

test(
  "a turn is played",
  withFakeOmp({ replies: ["Looks good."] }, async (omp) => {
    expect((await omp.converse("Review this.")).answer).toBe("Looks good.");
    expect(omp.prompts).toStrictEqual(["Review this."]);
  }),
);

test("a failure of Node's own gains the report", async () => {
  const body = (omp) => assert.equal(execFileSync(omp.path, ["-p", "Hi"]).length, 0);
  await expect(withFakeOmp({ replies: ["a"] }, body)()).rejects.toThrow("stdout    a");
});
