// A test's own omp. Each step is one run of `fake-omp --fixture`, which holds all the logic.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { delimiter, dirname } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { programPath } from "./programs.js";
import type { Call, Fields, Request, Transcript } from "./records.js";
import { FakeOmpError, readCall, readRequest, readTranscript } from "./records.js";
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
  /** Always runs the test on real omp, which is installed on first use. */
  realOnly?: boolean;
  /** What its recordings are named after. `withFakeOmp` takes the name of the test where the runner tells it. */
  name?: string | undefined;
}

/** How {@link FakeOmp.converse} starts omp and answers it. */
export interface Conversation {
  /** The files or folders to load. */
  extensions?: readonly (string | URL)[];
  /** For the dialogs, in order: a boolean for a `confirm`, text for any other, or null to cancel. */
  answers?: readonly (string | boolean | null)[];
  /** Further arguments of omp. */
  args?: readonly string[];
  /** Further variables for omp. */
  env?: Readonly<Record<string, string>>;
  /** Where omp starts. The default is an empty folder of the fixture's. */
  cwd?: string;
  /** How long it may take in all. The default is two minutes. */
  timeoutMs?: number;
}

/** A prompt or a slash command, or a step of the scenario format. */
type Step = string | Readonly<Fields>;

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

  constructor({ scenario, workspace, allowUnused, fakeOnly, realOnly, name, ...rest }: Options = {}) {
    const source = typeof scenario === "string" ? { scenario } : { table: scenario };
    const workspaces = workspace === undefined ? [] : [workspace];
    const switches = { allow_unused: allowUnused, fake_only: fakeOnly, real_only: realOnly };
    const script = { ...rest, ...source, ...switches, workspaces, test: name, language: "typescript" };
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
    return this.#list("calls").map(readCall);
  }

  /** Those of the calls that ran a session, in any mode. */
  get launches(): Call[] {
    return this.#list("launches").map(readCall);
  }

  /** The others: `--version`, `--help` and subcommands. */
  get probes(): Call[] {
    return this.#list("probes").map(readCall);
  }

  /** The prompts of all the calls. */
  get prompts(): string[] {
    return this.#step("prompts") as string[];
  }

  /** What the main agent has sent to the model so far: one request for each reply. */
  get requests(): Request[] {
    return this.#list({ requests: null }).map(readRequest);
  }

  /** The same for the subagent with this id. */
  requestsOf(subagent: string): Request[] {
    return this.#list({ requests: subagent }).map(readRequest);
  }

  /** The requests that took no reply, such as summaries and titles. They need real omp. */
  get sideRequests(): Request[] {
    return this.#list("side_requests").map(readRequest);
  }

  /** Starts omp in RPC mode, plays the steps as its client, and ends it. */
  async converse(steps: Step | readonly Step[], conversation: Conversation = {}): Promise<Transcript> {
    const { extensions = [], timeoutMs, ...rest } = conversation;
    const paths = [extensions].flat().map((it) => (typeof it === "string" ? it : fileURLToPath(it)));
    const plan = { ...rest, steps: [steps].flat(), extensions: paths, seconds: inSeconds(timeoutMs) };
    return readTranscript((await this.#slowStep({ converse: plan })) as Fields);
  }

  /** Resolves once a reply with this `hold` waits. It rejects after `timeoutMs`, or else a minute. */
  async untilHeld(gate: string, timeoutMs?: number): Promise<void> {
    await this.#slowStep({ wait_until_held: { gate, seconds: inSeconds(timeoutMs) } });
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
    this.#end("finish");
  }

  /** Cleans up with no verdict, and gives the report. It is empty the second time. */
  abandon(): string {
    return (this.#end("abandon") as string | undefined) ?? "";
  }

  #end(lastStep: "finish" | "abandon"): unknown {
    return FakeOmp.#unfinished.delete(this) ? this.#step(lastStep) : undefined;
  }

  #list(step: unknown): Fields[] {
    return this.#step(step) as Fields[];
  }

  #step(step: unknown): unknown {
    return request({ on: [this.path, step] });
  }

  /** Lets the test's other work go on meanwhile. */
  async #slowStep(step: unknown): Promise<unknown> {
    const child = spawn(programPath("fake-omp"), ["--fixture"], { env: process.env, stdio: STREAMS });
    child.stdin.end(JSON.stringify({ on: [this.path, step] }));
    const [printed, [status]] = await Promise.all([text(child.stdout), once(child, "close")]);
    return answer(status, printed);
  }
}

const STREAMS: ["pipe", "pipe", "inherit"] = ["pipe", "pipe", "inherit"];

function request(body: unknown): unknown {
  const done = spawnSync(programPath("fake-omp"), ["--fixture"], {
    input: JSON.stringify(body),
    encoding: "utf8",
    // bun would otherwise pass on the environment that it started with.
    env: process.env,
    stdio: STREAMS,
    maxBuffer: Number.POSITIVE_INFINITY,
  });
  if (done.error) throw done.error;
  return answer(done.status, done.stdout);
}

function answer(status: number | null, printed: string): unknown {
  if (status !== 0) throw new FakeOmpError(printed.trimEnd() || `fake-omp exited ${status}`);
  return JSON.parse(printed);
}

function inSeconds(ms: number | undefined): number | null {
  return ms === undefined ? null : ms / 1000;
}
