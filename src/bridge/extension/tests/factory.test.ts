import { expect, test } from "bun:test";

/** Loads the extension in a process of its own, and prints the events that it asks to hear. */
const LOAD = `
const { noliBridge } = await import(${JSON.stringify(`${import.meta.dir}/../factory.ts`)});
noliBridge({ on: (name) => process.stdout.write(name + " ") });`;

test.each<[Record<string, string>, boolean]>([
  [{ NOLI_BRIDGE_TOKEN: "t" }, false],
  [{ NOLI_BRIDGE_DIR: "d" }, false],
  [{ NOLI_BRIDGE_DIR: "d", NOLI_BRIDGE_TOKEN: "", NOLI_BRIDGE_TOKEN_FILE: "" }, false],
  [{ NOLI_BRIDGE_DIR: "d", NOLI_BRIDGE_TOKEN: "t" }, true],
  [{ NOLI_BRIDGE_DIR: "d", NOLI_BRIDGE_TOKEN_FILE: "absent" }, true],
])("only a directory and a token switch it on: %j", (env, on) => {
  const { stdout, stderr, exitCode } = Bun.spawnSync([process.execPath, "-e", LOAD], { env });
  expect([exitCode, stderr.toString(), stdout.length > 0]).toEqual([0, "", on]);
});
