// Finds the bridge's token, and keeps it from the programs that omp starts.

import { closeSync, constants, fstatSync, openSync, readFileSync, type Stats, unlinkSync } from "node:fs";
import { describe } from "./link.ts";

const FILE_BYTES = 4096;

type Environment = Record<string, string | undefined>;

export interface Found {
  token: string | undefined;
  /** For omp's user. */
  warning: string | undefined;
}

/** On 18.1.20 to 18.3.4 the bash tool still gets a variable that was deleted, so these are blanked. */
export function hideToken(env: Environment): void {
  for (const name of ["NOLI_BRIDGE_TOKEN", "NOLI_BRIDGE_TOKEN_FILE"]) if (env[name]) env[name] = "";
}

/** The token in the file, which is then removed, or else the one in the variable. */
export function takeToken(env: Environment): Found {
  const token = env.NOLI_BRIDGE_TOKEN || undefined;
  if (!env.NOLI_BRIDGE_TOKEN_FILE) return { token, warning: undefined };
  try {
    return { token: takeFile(env.NOLI_BRIDGE_TOKEN_FILE), warning: undefined };
  } catch (error) {
    const outcome = token ? "NOLI_BRIDGE_TOKEN is used instead" : "the bridge is off";
    // The path is left out, in case it is the token itself in the wrong variable.
    return { token, warning: `the file in NOLI_BRIDGE_TOKEN_FILE ${describe(error)}; ${outcome}` };
  }
}

/** Throws what is wrong with the file, which is then left alone. */
function takeFile(path: string): string {
  // Without O_NONBLOCK, opening a named pipe would stop omp until it had a writer.
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  const file = explained("cannot be read", () => openSync(path, flags));
  try {
    const fault = faultOf(fstatSync(file), process.geteuid?.());
    if (fault) throw new Error(fault);
    const token = explained("cannot be read", () => readFileSync(file, "utf8"));
    explained("cannot be removed", () => unlinkSync(path));
    return token;
  } finally {
    closeSync(file);
  }
}

export function faultOf(file: Stats, user: number | undefined): string | undefined {
  const mode = file.mode & 0o777;
  if (!file.isFile()) return "is not a regular file";
  if (file.nlink !== 1) return `has ${file.nlink} names, not one`;
  if (file.uid !== user) return "belongs to another user";
  if (mode !== 0o600) return `has mode ${mode.toString(8).padStart(4, "0")}, not 0600`;
  if (file.size < 1 || file.size > FILE_BYTES) return `has ${file.size} bytes, not 1 to ${FILE_BYTES}`;
  return undefined;
}

/** Puts a system call's error in our own words, since its message quotes the path. */
function explained<T>(failure: string, call: () => T): T {
  try {
    return call();
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT") throw new Error("does not exist");
    throw new Error(code === "ELOOP" ? "is a symlink" : `${failure} (${code})`);
  }
}
