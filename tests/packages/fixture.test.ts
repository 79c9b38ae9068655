// What the Node package adds to the fixture, under each runner.

import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { FakeOmp, withFakeOmp } from "ompkit";

const held = { replies: [{ text: "結論", hold: "slow" }] };
const start = (omp) => spawn("omp", ["-p", "Go."], { env: omp.env, stdio: "ignore" });
const turn = (omp) => execFileSync(omp.path, ["-p"], { input: "こんにちは", encoding: "utf8" });

test(
  "a held reply waits for its release",
  withFakeOmp(held, async (omp) => {
    const exit = once(start(omp), "exit");
    await omp.untilHeld("slow");
    omp.release("slow");
    assert.deepEqual(await exit, [0, null]);
    assert.equal(omp.calls[0].stdout, "結論\n");
  }),
);

test(
  "the pid and the signals are omp's own",
  withFakeOmp(held, async (omp) => {
    const child = start(omp);
    await omp.untilHeld("slow");
    assert.equal(omp.calls[0].pid, child.pid);
    child.kill("SIGTERM");
    assert.deepEqual(await once(child, "exit"), [143, null]);
  }),
);

test(
  "a wait ends at its limit",
  withFakeOmp({ ...held, allowUnused: true }, (omp) =>
    assert.rejects(omp.untilHeld("slow", 10), /no reply reached the gate slow within 10ms/),
  ),
);

test(
  "a scenario's keys stand beside the replies",
  withFakeOmp({ scenario: { api: "anthropic-messages" }, replies: ["a"], version: "18.2.3" }, (omp) => {
    assert.match(execFileSync(omp.path, ["-p", "--mode=json", "Hi"]).toString(), /anthropic-messages/);
    assert.equal(execFileSync(omp.path, ["--version"]).toString(), "omp/18.2.3\n");
  }),
);

test("an unused reply fails the test", () =>
  assert.rejects(withFakeOmp({ replies: ["a", "b"] }, turn)(), /reply 2: "b"[\s\S]*prompt +こんにちは/));

test("a failure keeps its error, gains the report and leaves nothing", async () => {
  const thrown = new RangeError("$& mine");
  let path = "";
  const body = (omp) => {
    path = omp.path;
    turn(omp);
    throw thrown;
  };
  await assert.rejects(withFakeOmp({ scenario: "plain" }, body)(), (error) => error === thrown);
  assert.match(thrown.message, /^\$& mine\n\nomp \(fake\) had 1 call/);
  assert.equal(existsSync(path), false);
});

test("a test that skips itself gets no verdict", async () => {
  const reasons = [];
  await withFakeOmp({ replies: ["unused"] }, (_omp, t) => t.skip("Not here."))({ skip: (why) => reasons.push(why) });
  assert.deepEqual(reasons, ["Not here."]);
});

test(
  "a request has what the fake knows, and names the option for the rest",
  withFakeOmp({ replies: [{ tool: { name: "bash", args: { command: "ls" }, result: "a" } }, "One."] }, async (omp) => {
    execFileSync(omp.path, ["--version"]);
    const chat = await omp.converse("Count.", { env: { MY_MODE: "strict" } });
    assert.deepEqual([chat.answer, chat.toolCalls[0].isError], ["One.", false]);
    assert.deepEqual([omp.probes[0].isProbe, omp.launches[0].env.MY_MODE], [true, "strict"]);
    const [, answer, result] = omp.requests[1].messages;
    assert.equal(result.toolCallId, answer.toolCalls[0].id);
    assert.throws(() => omp.requests[0].system, /real omp with `realOnly: true`/);
  }),
);

test("a misspelt option is refused", () => {
  assert.throws(() => new FakeOmp({ replys: [] }), /unknown field `replys`/);
  assert.throws(() => new FakeOmp({ replies: [{ txet: "a" }] }), /in reply 1: unknown field `txet`/);
});

test("a fake that is never finished goes with its process", () => {
  const script = 'import { FakeOmp } from "ompkit"; process.stdout.write(new FakeOmp().path)';
  const done = spawnSync("node", ["--input-type=module", "-e", script], { encoding: "utf8" });
  assert.match(done.stdout, /omp$/);
  assert.equal(existsSync(done.stdout), false);
});

test("on a replay, what only the fake can play is skipped", () => {
  const script = `import { withFakeOmp } from "ompkit";
    await withFakeOmp({ fakeOnly: true }, () => process.exit(1))({ skip: console.log })`;
  const run = ["run", "--replay", ".", "--", "node", "--input-type=module", "-e", script];
  const done = spawnSync("node_modules/.bin/ompkit", run, { encoding: "utf8" });
  assert.equal(done.stdout, "only the fake can play this test\n");
  assert.match(done.stderr, /1 skipped; failed: no call reached the replay/);
});

test("the ompkit command ends as the program ends", () => {
  const end = (script) => spawnSync("node_modules/.bin/ompkit", ["run", "--", "sh", "-c", script]);
  assert.deepEqual([end("exit 7").status, end("kill -TERM $$").signal], [7, "SIGTERM"]);
});
