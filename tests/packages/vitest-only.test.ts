// What vitest has and the other runners lack.

import { execFileSync } from "node:child_process";
import { withFakeOmp } from "ompkit";
import { expect, test } from "vitest";

const withPrompt = test.extend({ prompt: "From a fixture." });
const ask = (omp, prompt) => execFileSync(omp.path, ["-p", prompt]);

withPrompt(
  "a test gets the fixtures that it names",
  withFakeOmp({ replies: ["a"] }, (omp, { prompt }) => {
    ask(omp, prompt);
    expect(omp.prompts).toEqual(["From a fixture."]);
  }),
);

withPrompt(
  "a test may name no fixture",
  withFakeOmp({ replies: ["a"] }, async ({ path, player }) => {
    expect([String(ask({ path }, "Hi")), player]).toEqual(["a\n", "fake"]);
  }),
);

withPrompt.for(["one"])(
  "a case comes before the fixtures",
  withFakeOmp({}, (_omp, item, { prompt }) => expect([item, prompt]).toEqual(["one", "From a fixture."])),
);

test.fails(
  "a skip that does not apply leaves the verdict",
  withFakeOmp({ replies: ["unused"] }, (_omp, { skip }) => skip(false)),
);

test(
  "real omp is given time",
  withFakeOmp({ realOnly: true }, (_omp, { task }) => expect(task.timeout).toBeGreaterThan(60_000)),
);
