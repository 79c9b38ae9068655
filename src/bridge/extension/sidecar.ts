// One sidecar process and its pipes. Nothing here may throw into omp, reject unheard, or keep omp
// from exiting.

import { readFileSync } from "node:fs";
import { attempt, type FromHost, type ToHost } from "./link.ts";

export class Sidecar {
  private readonly process: Bun.Subprocess<"pipe", "pipe", "pipe">;
  /** How it ended, once all that it wrote has been heard. It never rejects. */
  readonly ended: Promise<string>;

  /** Throws if the program cannot be started. */
  constructor(hear: (frame: ToHost) => void) {
    const manifest = JSON.parse(readFileSync(`${import.meta.dir}/package.json`, "utf8"));
    // Not node:child_process, which holds a write until omp's event loop turns.
    this.process = Bun.spawn(manifest.noliBridge.sidecar as string[], {
      stdio: ["pipe", "pipe", "pipe"],
      // Left out, this would be the environment that omp was launched with, token and all.
      env: { ...process.env, NOLI_BRIDGE_TOKEN: undefined, NOLI_BRIDGE_TOKEN_FILE: undefined },
      // A signal to omp's process group must leave the sidecar alive to remove its socket.
      detached: true,
    });
    this.process.unref();
    this.ended = this.follow(hear).catch(() => "its output cannot be read");
  }

  send(frame: FromHost): void {
    // Each rejects with EPIPE when the sidecar dies with data pending.
    attempt(() => this.process.stdin.write(`${JSON.stringify(frame)}\n`));
    attempt(() => this.process.stdin.flush());
  }

  /** The sidecar exits at the end of its stdin. */
  close(): void {
    attempt(() => this.process.stdin.end());
  }

  private async follow(hear: (frame: ToHost) => void): Promise<string> {
    const complaint = new Response(this.process.stderr).text().catch(() => "");
    const decoder = new TextDecoder();
    let rest = "";
    for await (const chunk of this.process.stdout) {
      const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) attempt(() => hear(JSON.parse(line)));
    }
    this.close();
    const code = await this.process.exited;
    const said = (await complaint).trim().slice(-400);
    return `${this.process.signalCode ?? `exit ${code}`}${said && `: ${said}`}`;
  }
}
