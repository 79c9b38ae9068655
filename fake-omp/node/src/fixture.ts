// A test's own omp. Each step is one run of `fake-omp --fixture`, which holds all the logic.

import { execFile, spawnSync } from "node:child_process";
import { delimiter, dirname } from "node:path";
import { programPath } from "./programs.js";
import type { Reply, Scenario } from "./scenario.js";

/** What a {@link FakeOmp} plays. */
export interface Options {
  /** What the model replies, in order. A string is a reply of that text. */
  replies?: readonly (string | Reply)[];
  /** A built-in name or a file in place of `replies`, or further keys beside them. */
  scenario?: string | Scenario;
  /** A recording, or a folder of them, in place of `replies`. */
  recording?: string;
  /** Names from `ompkit scenarios --faults`, or files with a `[fault]` table. */
  faults?: readonly string[];
  /** The release of omp to behave as. The default is the newest that the fake knows. */
  version?: string;
  /** A folder in which `write` and `edit` calls change files, as in one below the temporary folder. */
  workspace?: string;
  /** Lets the test pass with replies left unused. */
  allowUnused?: boolean;
  /** Keeps the test off real omp. */
  fakeOnly?: boolean;
}

/** One start of omp. */
export interface Call {
  /** Its arguments, without the program's name. The value of `--api-key` is redacted. */
  args: string[];
  cwd: string;
  pid: number;
  /** Its stdin in print mode. Null if it did not read that. */
  stdin: string | null;
  /** The lines of its stdin in RPC or ACP mode, parsed. */
  commands: unknown[];
  /** What it was asked: on stdin, as arguments or in commands. */
  prompts: string[];
  stdout: string;
  stderr: string;
}

/** A mistake in a script, a reply left unused, or a call that could not be played. */
export class FakeOmpError extends Error {
  override name = "FakeOmpError";
}

/** What is there before any test has run is the user's, and is kept from omp. */
const start = { pid: process.pid, cwd: process.cwd(), variables: { ...process.env } };

type Player = "fake" | "real" | "replay";

/** A program named `omp` for one test. `withFakeOmp` makes one and finishes it for you. */
export class FakeOmp {
  /** The native program. It needs no variable, so the code under test may clear its environment. */
  readonly path: string;
  /** The folder that stands for `~/.omp`. */
  readonly home: string;
  /** What answers its calls. */
  readonly player: Player;
  /** Why only the fake can play it, if the suite is running on real omp or a replay. */
  readonly skipped: string | undefined;

  static readonly #unfinished = new Set<FakeOmp>();

  // A runner gives up on a test that times out, and never lets it finish.
  static {
    process.on("exit", () => {
      for (const omp of FakeOmp.#unfinished) process.stderr.write(`${omp.abandon()}\n`);
    });
  }

  constructor({ scenario, workspace, allowUnused, fakeOnly, ...rest }: Options = {}) {
    const source = typeof scenario === "string" ? { scenario } : { table: scenario };
    const workspaces = workspace === undefined ? [] : [workspace];
    const script = { ...rest, ...source, workspaces, allow_unused: allowUnused, fake_only: fakeOnly };
    const made = request({ start: [script, start] }) as Pick<FakeOmp, "path" | "home" | "player" | "skipped">;
    this.path = made.path;
    this.home = made.home;
    this.player = made.player;
    this.skipped = made.skipped;
    FakeOmp.#unfinished.add(this);
  }

  /** This process's environment, with this `omp` first on PATH. */
  get env(): Record<string, string | undefined> {
    return { ...process.env, PATH: [dirname(this.path), process.env.PATH].filter(Boolean).join(delimiter) };
  }

  /** The calls so far, in order. One in print mode counts once it has read its stdin. */
  get calls(): Call[] {
    return this.#step("calls") as Call[];
  }

  /** The prompts of all those calls. */
  get prompts(): string[] {
    return this.calls.flatMap((call) => call.prompts);
  }

  /** Resolves once a reply with this `hold` waits. It rejects after `timeoutMs`, or else a minute. */
  untilHeld(gate: string, timeoutMs?: number): Promise<void> {
    const step = { wait_until_held: { gate, seconds: timeoutMs === undefined ? null : timeoutMs / 1000 } };
    return new Promise((resolve, reject) => {
      const waiting = execFile(programPath("fake-omp"), ["--fixture"], (error, _stdout, stderr) =>
        error ? reject(new FakeOmpError(stderr.trimEnd() || error.message)) : resolve(),
      );
      waiting.stdin?.end(JSON.stringify({ on: [this.path, step] }));
    });
  }

  /** Opens the gate for good, whether or not a reply has reached it. */
  release(gate: string): void {
    this.#step({ release: gate });
  }

  /** What each call was asked and the end of what it printed, for a person to read. */
  report(): string {
    return this.#step("report") as string;
  }

  /** Cleans up, and throws if a reply was left unused or a call could not be played. */
  finish(): void {
    this.#end("judge");
  }

  /** Cleans up with no verdict, and gives the report. It is empty the second time. */
  abandon(): string {
    return (this.#end("report") as string | undefined) ?? "";
  }

  #end(lastStep: "judge" | "report"): unknown {
    if (!FakeOmp.#unfinished.delete(this)) return undefined;
    try {
      return this.#step(lastStep);
    } finally {
      this.#step("remove");
    }
  }

  #step(step: unknown): unknown {
    return request({ on: [this.path, step] });
  }
}

function request(body: unknown): unknown {
  const done = spawnSync(programPath("fake-omp"), ["--fixture"], {
    input: JSON.stringify(body),
    encoding: "utf8",
    // bun would otherwise pass on the environment that it started with.
    env: process.env,
    maxBuffer: Number.POSITIVE_INFINITY,
  });
  if (done.error) throw done.error;
  if (done.status !== 0) throw new FakeOmpError(done.stderr.trimEnd());
  return JSON.parse(done.stdout);
}
