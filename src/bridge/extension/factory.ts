// What omp calls for each session. It starts the bridge for the main one alone.

import type { ExtensionAPI, ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import { Bridge, type Settings } from "./bridge.ts";
import { Hooks } from "./hooks.ts";

const { NOLI_BRIDGE_DIR: dir, NOLI_BRIDGE_TOKEN: token } = process.env;
const settings: Settings | undefined = dir && token ? { dir, token } : undefined;
// Hides the token from the model's bash tool. On 18.1.20 and 18.2.3 that works only by assignment,
// not by `delete`, and only while the module loads.
if (settings) process.env.NOLI_BRIDGE_TOKEN = "";

// The module is evaluated once, but the factory runs again for each child's spawn and revival.
let factories = 0;
let bridge: Bridge | undefined;

export function noliBridge(pi: ExtensionAPI): void {
  if (!settings) return;
  const first = factories++ === 0;
  let own: Bridge | undefined;

  pi.on("session_start", async (_event, ctx) => {
    if (own) return adopt(undefined, ctx);
    if (bridge) return bridge.listen(pi.events);
    const hooks = new Hooks(pi, ctx);
    // `ctx.agent` came with 18.3.2.
    const kind = (ctx as { agent?: { kind?: string } }).agent?.kind ?? hooks.ownRef()?.kind;
    if (kind === undefined ? !first : kind !== "main") return;
    bridge = own = new Bridge(hooks, settings);
    await own.start();
  });

  function adopt(_event: unknown, ctx: ExtensionContext): void {
    if (!own) return;
    own.hooks.ctx = ctx;
    own.adopt();
  }
  pi.on("session_switch", adopt);
  pi.on("session_branch", adopt);
  pi.on("session_tree", adopt);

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
}
