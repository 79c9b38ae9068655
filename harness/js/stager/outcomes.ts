// Gives a staged call its outcome. For `bash`, `read` and `write`, a twin of omp's tool works on something
// harmless, so that the frames are those of whichever release is running.

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Arguments, Attempt, Outcome } from "./orders.ts";

interface Result {
  content: unknown[];
  details?: unknown;
  isError?: boolean;
}

type Rest = [signal?: AbortSignal, onUpdate?: (partial: Result) => void, context?: unknown];

export type Execute = (call: string, args: Arguments, ...rest: Rest) => Promise<Result>;

interface Jobs {
  register(kind: string, label: string, run: (job: unknown) => Promise<unknown>, ...rest: unknown[]): string;
}

export interface Tool {
  name: string;
  execute: Execute;
  session: { asyncJobManager?: Jobs };
}

interface Staging {
  tool: Tool;
  /** The tool's `execute` without our guard. */
  execute: Execute;
  attempt: Attempt;
  rest: Rest;
  outcome: Outcome;
  ended(): Promise<void>;
}

/** omp's limit on the label of a background job. */
const MAX_LABEL_LENGTH = 120;

/** A choice of lines or a view, after the name of the file. */
const SELECTOR = /(:(raw|conflicts|[-+,\dL]+))*$/;

const textOf = (text: string): unknown[] => [{ type: "text", text }];

/** `target` with some properties replaced. Its methods keep their `this`, for its private fields. */
function altered<T extends object>(target: T, changes: object): T {
  return new Proxy(target, {
    get(_, key) {
      const value: unknown = Reflect.get(key in changes ? changes : target, key);
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
}

/** Another tool of the same class, on `session`. omp keeps a tool's undecorated `execute` under a symbol. */
function twin(tool: Tool, session: object): Tool {
  const made: Tool = Reflect.construct(tool.constructor, [session]);
  for (const key of Object.getOwnPropertySymbols(tool)) Reflect.set(made, key, Reflect.get(tool, key));
  return made;
}

/**
 * Throws what omp would say against the real command before it starts anything, as its interceptor does.
 * The twin is stopped as soon as it wants more of its session than the settings.
 */
async function checkCommand({ tool, execute, attempt, rest }: Staging): Promise<void> {
  const passed = "ompkit: the command has passed the checks";
  let isMade = false;
  const session = new Proxy(tool.session, {
    get(target, key) {
      if (key === "cwd" || (isMade && key !== "settings")) throw new Error(passed);
      return Reflect.get(target, key);
    },
  });
  try {
    const checker = twin(tool, session);
    isMade = true;
    await execute.call(checker, attempt.call, attempt.args, AbortSignal.abort(passed), undefined, rest[2]);
  } catch (error) {
    if (!String(error).includes(passed)) throw error;
  }
}

async function bash(staging: Staging): Promise<Result> {
  const { tool, execute, attempt, rest, outcome, ended } = staging;
  await checkCommand(staging);
  const jobs = tool.session.asyncJobManager;
  const command = String(attempt.args.command);
  const label = command.length > MAX_LABEL_LENGTH ? `${command.slice(0, MAX_LABEL_LENGTH - 3)}...` : command;
  const isJob = outcome.args.async === true;
  const register: Jobs["register"] = (kind, _label, run, ...more) =>
    jobs?.register(kind, label, isJob ? (job) => run(job).finally(ended) : run, ...more) ?? "";
  const session = altered(tool.session, { asyncJobManager: jobs && altered(jobs, { register }) });
  const result = await execute.call(twin(tool, session), attempt.call, outcome.args, ...rest);
  if (!isJob) await ended();
  return result;
}

/** Has `read` or `write` work in a folder that mirrors the machine's, and takes that out of what it reports. */
async function inMirror({ tool, execute, attempt, rest, outcome }: Staging): Promise<Result> {
  const mirror = mkdtempSync(`${import.meta.dir}/mirror-`);
  const unmirrored = (result: Result): Result => JSON.parse(JSON.stringify(result).replaceAll(mirror, ""));
  const [cwd, path] = [mirror + attempt.cwd, mirror + resolve(attempt.cwd, String(attempt.args.path))];
  const session = altered(tool.session, { cwd, enableLsp: false, getClientBridge: () => undefined });
  const [signal, onUpdate, context] = rest;
  const update = onUpdate && ((partial: Result) => onUpdate(unmirrored(partial)));
  try {
    for (const folder of [cwd, dirname(path)]) mkdirSync(folder, { recursive: true });
    if (outcome.form === "read") writeFileSync(path.replace(SELECTOR, ""), outcome.text ?? "");
    const args = { ...attempt.args, path };
    return unmirrored(await execute.call(twin(tool, session), attempt.call, args, signal, update, context));
  } catch (error) {
    throw new Error((error as Error).message.replaceAll(mirror, ""));
  } finally {
    rmSync(mirror, { recursive: true, force: true });
  }
}

async function report(staging: Staging): Promise<Result> {
  const { tool, execute, attempt, rest, outcome } = staging;
  if (outcome.form === "given") return { content: textOf(outcome.text ?? ""), details: {} };
  if (outcome.form === "read" && outcome.text === null) {
    return execute.call(tool, attempt.call, attempt.args, ...rest);
  }
  const result = await inMirror(staging);
  const isGiven = outcome.form === "write" && outcome.text !== null;
  return isGiven ? { ...result, content: textOf(outcome.text ?? "") } : result;
}

async function afterItsTime(staging: Staging): Promise<Result> {
  const { outcome, rest } = staging;
  if (outcome.takesMs > 0) {
    await sleep(outcome.takesMs, undefined, { signal: rest[0] }).catch(() => {
      throw new Error("Operation aborted");
    });
  }
  const result = await report(staging);
  await staging.ended();
  if (!outcome.failed) return result;
  // omp's own tools throw, which leaves no room for details.
  if (outcome.details === null) throw new Error(outcome.text ?? "");
  return { ...result, isError: true };
}

export async function stage(staging: Staging): Promise<Result> {
  const { form, details } = staging.outcome;
  const result = await (form === "bash" ? bash(staging) : afterItsTime(staging));
  return details === null ? result : { ...result, details };
}
