// What omp calls for each session. It starts the bridge for the main one alone.
//
// omp may evaluate this module more than once: for a plugin that `-e` names too, and from 18.17 on
// in each worker thread. It may also load it after the session has started.

import { isMainThread } from "node:worker_threads";
import type { ExtensionAPI, ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import { Bridge } from "./bridge.ts";
import { Hooks } from "./hooks.ts";
import { attempt } from "./link.ts";
import { type Found, hideToken, takeToken } from "./token.ts";

type Factory = (pi: ExtensionAPI) => void;

/** Holds the first evaluation's factory, which has the token, for every later one in this thread. */
const SHARED = Symbol.for("ompkit.noliBridge");
const shared = globalThis as { [SHARED]?: Factory };
shared[SHARED] ??= load();

export const noliBridge: Factory = shared[SHARED];

function load(): Factory {
  const dir = process.env.NOLI_BRIDGE_DIR;
  const hasToken = process.env.NOLI_BRIDGE_TOKEN || process.env.NOLI_BRIDGE_TOKEN_FILE;
  if (!dir || !hasToken) return () => {};
  // A worker has only children, and must leave the token's file to the main thread.
  const attach = isMainThread ? bridgeFactory(dir, takeToken(process.env)) : undefined;
  hideToken(process.env);
  return (pi) => {
    // omp copies the environment for its shell once, and a late load comes after that. Asking for
    // the copy sooner than this would make it, without what other extensions add as they load.
    const hideFromShell = () => attempt(() => hideToken(pi.pi.settings.getShellConfig().env));
    pi.on("session_start", hideFromShell);
    pi.on("agent_start", hideFromShell);
    attach?.(pi);
  };
}

/** What it gives runs for the main session, and again for each child's spawn and revival. */
function bridgeFactory(dir: string, { token, warning }: Found): Factory {
  let factories = 0;
  let bridge: Bridge | undefined;

  return (pi) => {
    const first = factories++ === 0;
    let begun = false;
    let own: Bridge | undefined;

    async function begin(ctx: ExtensionContext): Promise<void> {
      begun = true;
      if (bridge) return bridge.listen(pi.events);
      const hooks = new Hooks(pi, ctx);
      // `ctx.agent` came with 18.3.2.
      const kind = (ctx as { agent?: { kind?: string } }).agent?.kind ?? hooks.ownRef()?.kind;
      if (kind === undefined ? !first : kind !== "main") return;
      if (warning) hooks.warn(`Noli bridge: ${warning}`);
      warning = undefined;
      if (!token) return;
      bridge = own = new Bridge(hooks, { dir, token });
      await own.start();
    }

    async function adopt(_event: unknown, ctx: ExtensionContext): Promise<void> {
      if (!own) return begin(ctx);
      own.hooks.ctx = ctx;
      own.adopt();
    }
    pi.on("session_start", adopt);
    pi.on("session_switch", adopt);
    pi.on("session_branch", adopt);
    pi.on("session_tree", adopt);
    // For a load so late that `session_start` has passed.
    pi.on("agent_start", (_event, ctx) => (begun ? undefined : begin(ctx)));

    // This also fires for each child that parks or is killed.
    pi.on("session_shutdown", async () => {
      const stopping = own;
      if (!stopping) {
        if (pi.events !== bridge?.hooks.pi.events) bridge?.ignore(pi.events);
        return;
      }
      bridge = own = undefined;
      await stopping.stop();
    });
  };
}
