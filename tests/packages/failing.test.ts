// It fails on purpose: `.ci/packages` looks for the report in what each runner prints.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { withFakeOmp } from "ompkit";

test(
  "a wrong answer",
  withFakeOmp({ replies: ["Looks good."] }, (omp) => {
    assert.equal(execFileSync(omp.path, ["-p", "Review this."]).length, 0);
  }),
);
