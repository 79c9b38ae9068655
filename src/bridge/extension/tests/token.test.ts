import { afterEach, beforeEach, expect, test } from "bun:test";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { faultOf, hideToken, takeToken } from "../token.ts";

let dir = "";
let file = "";
beforeEach(() => {
  dir = fs.mkdtempSync(`${tmpdir()}/ompkit-token-`);
  file = `${dir}/token`;
});
afterEach(() => fs.rmSync(dir, { recursive: true }));

function write(content: string, mode = 0o600, path = file): string {
  fs.writeFileSync(path, content);
  fs.chmodSync(path, mode);
  return path;
}

test.each([
  ["one byte", "x"],
  ["blanks and a newline", " 鍵 \r\n"],
  ["a BOM", "\ufeffsecret"],
  ["the largest", "x".repeat(4096)],
])("the file's whole content is the token, and the file is removed: %s", (_, token) => {
  const env = { NOLI_BRIDGE_TOKEN_FILE: write(token), NOLI_BRIDGE_TOKEN: "other" };
  expect(takeToken(env)).toEqual({ token, warning: undefined });
  expect(fs.readdirSync(dir)).toEqual([]);
});

test.each<[string, () => unknown]>([
  ["does not exist", () => {}],
  ["has 0 bytes, not 1 to 4096", () => write("")],
  ["has 4097 bytes, not 1 to 4096", () => write("x".repeat(4097))],
  ["has mode 0640, not 0600", () => write("x", 0o640)],
  ["has mode 0400, not 0600", () => write("x", 0o400)],
  ["is not a regular file", () => fs.mkdirSync(file)],
  ["is not a regular file", () => Bun.spawnSync(["mkfifo", "-m600", file])],
  ["is a symlink", () => fs.symlinkSync(write("x", 0o600, `${dir}/real`), file)],
  ["has 2 names, not one", () => fs.linkSync(write("x"), `${dir}/too`)],
])("a file that %s is left alone", (cause, make) => {
  make();
  const before = fs.readdirSync(dir);
  const warning = `the file in NOLI_BRIDGE_TOKEN_FILE ${cause}; the bridge is off`;
  expect(takeToken({ NOLI_BRIDGE_TOKEN_FILE: file })).toEqual({ token: undefined, warning });
  expect(fs.readdirSync(dir)).toEqual(before);
});

test("another user's file is refused", () => {
  const found = fs.statSync(write("x"));
  expect(faultOf(found, found.uid + 1)).toBe("belongs to another user");
});

test("the variable stands in for a file that fails, whose path is not shown", () => {
  const { token, warning } = takeToken({
    NOLI_BRIDGE_TOKEN_FILE: "s3cret".repeat(99),
    NOLI_BRIDGE_TOKEN: "t",
  });
  expect(token).toBe("t");
  expect(warning).toEndWith("cannot be read (ENAMETOOLONG); NOLI_BRIDGE_TOKEN is used instead");
  expect(warning).not.toContain("s3cret");
});

test("hiding blanks what is set, and adds nothing", () => {
  const env = { NOLI_BRIDGE_TOKEN_FILE: "file", OTHER: "kept" };
  hideToken(env);
  expect(env).toEqual({ NOLI_BRIDGE_TOKEN_FILE: "", OTHER: "kept" });
});
