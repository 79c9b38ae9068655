#!/usr/bin/env node
// The `ompkit` command. npm links only a package's own files, so this leads to the native program.

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { isatty } from "node:tty";
import { programPath } from "./programs.js";

const program = programPath("ompkit");
const args = process.argv.slice(2);

// From Node 22.15 on Unix, the program can take over this process.
if (process.platform !== "win32") process.execve?.(program, [program, ...args], process.env);

const child = spawn(program, args, { stdio: "inherit" });
for (const signal of ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"] as const) {
  // A terminal sends these two to the child as well, and a second Ctrl-C means more than the first.
  const isTyped = (signal === "SIGINT" || signal === "SIGQUIT") && isatty(0);
  process.on(signal, () => isTyped || child.kill(signal));
}
child.on("exit", (code, signal) => {
  process.exitCode = signal ? 128 + constants.signals[signal] : (code ?? 1);
  if (signal) {
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
  }
});
