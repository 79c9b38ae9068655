// The page of `ompkit show --html` in headless Chromium. `run`, beside this file, starts it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const { CHROMIUM = "", PROGRAMS = "", REPO = "", SCREENSHOTS } = process.env;
const MARKUP = `</script><img src=x onerror="document.title='ran'"><!--<script>`;
const SECRET = "hunter2hunter2";

const browser = await chromium.launch({ executablePath: CHROMIUM });
after(() => browser.close());

/**
 * @param {string} source
 * @returns {string} The address of its page.
 */
function pageOf(source) {
  const file = resolve(`${source.replace(/\W/g, "-")}.html`);
  execFileSync(`${PROGRAMS}/ompkit`, ["show", source, "--html", file]);
  return pathToFileURL(file).href;
}

/**
 * Opens a page, and fails the test if it throws or asks for anything but itself.
 * @param {import("node:test").TestContext} context
 * @param {string} address
 * @param {"light" | "dark"} [colorScheme]
 */
async function open(context, address, colorScheme = "light") {
  const page = await browser.newPage({ colorScheme, viewport: { width: 1180, height: 620 } });
  /** @type {string[]} */
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => problems.push(message.text()));
  page.on("request", (request) => address.startsWith(request.url()) || problems.push(request.url()));
  context.after(async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });
  await page.goto(address);
  await page.locator(".row").first().waitFor();
  return page;
}

/**
 * @param {string} file
 * @param {[seconds: number, message: object][]} messages
 */
function writeSession(file, messages) {
  const entries = messages.map(([seconds, message], place) => ({
    type: "message",
    id: `e${place}`,
    parentId: place ? `e${place - 1}` : null,
    timestamp: new Date(Date.UTC(2027, 0, 2) + seconds * 1000).toISOString(),
    message,
  }));
  const lines = [{ type: "session", id: "01a2d6c3", cwd: "/home/tester/app" }, ...entries];
  writeFileSync(file, lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
}

/** @param {string} text */
const blocks = (text) => [{ type: "text", text }];
const usage = { input: 5200, output: 140 };
const model = { role: "assistant", provider: "mock", model: "m1", usage };

/**
 * @param {number} seconds
 * @param {string} name
 * @param {object} args
 * @param {string} text
 * @param {object} [more]
 * @returns {[number, object][]}
 */
function call(seconds, name, args, text, more) {
  const content = [{ type: "toolCall", id: name, name, arguments: args }];
  const result = { role: "toolResult", toolCallId: name, toolName: name, content: blocks(text), ...more };
  return [
    [seconds, { ...model, content, stopReason: "toolUse" }],
    [seconds + (name === "task" ? 9 : 1), result],
  ];
}

const edit = {
  path: "src/parse.py",
  old_string: "def parse(line):\n    return json.loads(line)\n",
  new_string:
    "def parse(line):\n    if not line.strip():\n        return None\n    return json.loads(line)\n",
};
const failed = { id: "Tester", agent: "task", exitCode: 1, error: "401 Bad key" };
writeSession("session.jsonl", [
  [0, { role: "user", content: "The parser dies on a blank line. Mend it, and run the tests." }],
  ...call(2, "grep", { pattern: "json.loads" }, "src/parse.py:14"),
  ...call(5, "edit", edit, "Updated src/parse.py"),
  ...call(8, "task", { tasks: [{ name: "Tester" }] }, "Tester failed.", { details: { results: [failed] } }),
  [19, { ...model, content: blocks("All tests pass."), stopReason: "stop" }],
]);
mkdirSync("session");
writeSession("session/Tester.jsonl", [
  [9, { role: "user", content: "Run the tests." }],
  ...call(11, "bash", { command: "pytest -q" }, "1 failed, 40 passed", { isError: true }),
  [15, { ...model, content: [], stopReason: "error", errorMessage: "401 Bad key" }],
]);
const session = pageOf("session.jsonl");

/** @param {import("playwright-core").Page} page */
const labels = (page) => page.locator(".row .label").allTextContents();

test("each of those who act has a lane, by which the rows can be filtered", async (context) => {
  const page = await open(context, session);
  const lanes = await page.locator("#lane-names div").allTextContents();
  assert.deepEqual(lanes, ["driver", "omp", "model", "Tester"]);
  await page.getByLabel("Lane", { exact: true }).selectOption("Tester");
  assert.deepEqual(await labels(page), ["prompt", "reply", "tool", "reply", "subagent"]);
  await page.getByLabel("Kind of row").selectOption("tool");
  assert.deepEqual(await labels(page), ["tool"]);
});

test("a click on the timeline chooses the row there", async (context) => {
  const page = await open(context, session);
  const box = await page.locator("#lanes").boundingBox();
  await page.locator("#lanes").click({ position: { x: (box?.width ?? 0) - 3, y: 5 } });
  assert.match(await page.locator("#detail").innerText(), /All tests pass/);
});

test("the keyboard alone searches, finds a fault and opens a raw frame", async (context) => {
  const page = await open(context, session);
  await page.keyboard.type("/PYTEST -q");
  assert.deepEqual(await page.locator(".row mark").allTextContents(), ["pytest -q"]);
  for (const key of ["Enter", "Enter"]) await page.keyboard.press(key);
  await page.locator(".frame").first().waitFor();
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  assert.match(await page.locator(".frame pre").innerText(), /"role": "toolResult"/);
  for (const key of ["/", "Control+a", "Delete", "Escape", "End", "ArrowUp"]) await page.keyboard.press(key);
  assert.match(await page.locator("#detail .fault").innerText(), /^subagent-failed/);
  for (const key of ["Home", "n"]) await page.keyboard.press(key);
  assert.match(await page.locator("[aria-selected=true]").innerText(), /1 failed, 40 passed/);
});

test("the raw frames are searched only on request", async (context) => {
  const page = await open(context, session);
  await page.getByLabel("Search").fill('"parentId":"e2"');
  assert.deepEqual(await labels(page), []);
  await page.getByLabel("in raw frames").check();
  assert.deepEqual(await labels(page), ["reply", "reply"]);
});

test("an edit is a diff, and its link leads back to it", async (context) => {
  const page = await open(context, session);
  await page.locator(".row", { hasText: "edit src/parse.py" }).click();
  const linked = await open(context, page.url());
  const added = await linked.locator(".diff .added").allTextContents();
  assert.deepEqual(added, ["+    if not line.strip():", "+        return None"]);
});

for (const scheme of /** @type {const} */ (["light", "dark"])) {
  test(`it follows a ${scheme} system, and the button turns that round`, async (context) => {
    const page = await open(context, session, scheme);
    await page.locator(".row", { hasText: "edit src/parse.py" }).click();
    if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/${scheme}.png` });
    const paper = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const white = "rgb(255, 255, 255)";
    assert.equal((await paper()) === white, scheme === "light");
    await page.getByRole("button", { name: "Light or dark" }).click();
    assert.equal((await paper()) === white, scheme === "dark");
  });
}

test("markup stays text, and a secret is nowhere in the file", async (context) => {
  const delta = (/** @type {string} */ text) => ({
    type: "message_update",
    assistantMessageEvent: { type: "text_delta", contentIndex: 0, delta: text },
  });
  const frames = [
    { type: "message_end", message: { role: "user", content: MARKUP } },
    { type: MARKUP },
    { type: "subagent_lifecycle", payload: { id: MARKUP, status: "started" } },
    ...["DB_PASSWORD=hunter2", "hunter2 and so on"].map(delta),
  ];
  writeFileSync("hostile.jsonl", [MARKUP, ...frames.map((it) => JSON.stringify(it)), ""].join("\n"));
  const address = pageOf("hostile.jsonl");
  assert.ok(!readFileSync(new URL(address), "utf8").includes(SECRET.slice(7)));
  const page = await open(context, address);
  for (const _ of await labels(page)) {
    for (const key of ["Enter", "Escape", "j"]) await page.keyboard.press(key);
  }
  assert.equal(await page.locator("img").count(), 0);
  assert.equal(await page.title(), "hostile.jsonl · ompkit show");
  assert.equal(await page.locator(".row .prose").first().textContent(), MARKUP);
  assert.equal(await page.locator("#lane-names div").last().textContent(), MARKUP);
});

test("a page of 100,000 frames has only the rows in view, and reaches the last", async (context) => {
  const run = readFileSync(`${REPO}/tests/recordings/18.2.3/tool-loop/stdout.jsonl`, "utf8");
  writeFileSync("long.jsonl", run.repeat(Math.ceil(100_000 / run.trimEnd().split("\n").length)));
  const address = pageOf("long.jsonl");
  const began = performance.now();
  const page = await open(context, address);
  const [seconds, megabytes] = [(performance.now() - began) / 1000, statSync(new URL(address)).size / 1e6];
  context.diagnostic(`${megabytes.toFixed(0)} MB, open in ${seconds.toFixed(2)} s (target: under 2 s)`);
  assert.ok((await page.locator(".row").count()) < 50);
  for (const key of ["End", "Enter"]) await page.keyboard.press(key);
  assert.match(await page.locator(".frame").last().innerText(), /"type":"agent_end"/);
});
