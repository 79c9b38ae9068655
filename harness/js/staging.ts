// What the wrapper's modules share. `faults.json` beside them is read at each use, and has the same
// fields as the fake's `[host]` table.

import { existsSync, readFileSync } from "node:fs";

interface Faults {
  missing?: string[];
  changed?: string[];
  throw?: string[];
  release?: string;
  lookup?: string;
  worker_threads?: boolean;
  plain_turns?: boolean;
  load_late?: boolean;
  /** Whether there is a `ctx.agent`, which came with 18.3.2. */
  ctxAgent?: boolean;
  /** The folder of the sandbox's gates. */
  gates: string;
}

export const faults = (): Faults => JSON.parse(readFileSync(`${import.meta.dir}/faults.json`, "utf8"));

export const isOpen = (gate: string): boolean => existsSync(`${faults().gates}/${gate}.released`);

/** `sound`, unless the hook of this name is to be missing or of another shape. */
export function hook<T>(name: string, sound: T): T | object | undefined {
  const { missing, changed } = faults();
  if (missing?.includes(name)) return undefined;
  return changed?.includes(name) ? {} : sound;
}

export function pass(point: string): void {
  if (faults().throw?.includes(point)) throw new Error(`a fault at ${point}`);
}

/** `target` with some properties replaced. Its methods keep their `this`, for its private fields. */
export function alter<T extends object>(target: T, changes: Record<string, () => unknown>): T {
  const latches = (key: string | symbol) => String(key) === "Symbol(persistedRosterLatches)";
  return new Proxy({} as T, {
    get(_, key) {
      if (typeof key === "string" && Object.hasOwn(changes, key)) return changes[key]?.();
      const value: unknown = Reflect.get(target, key);
      return typeof value === "function" ? value.bind(target) : value;
    },
    ownKeys: () =>
      Reflect.ownKeys(target).filter((key) => !latches(key) || hook("persistedRosterLatches", true)),
  });
}
