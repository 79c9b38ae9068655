// Loads the extension in a worker thread, as omp does from 18.17 on, for a session that passes for
// the main one. It posts the token that is then left in the worker's environment.

import type { ExtensionAPI } from "@oh-my-pi/pi-coding-agent";
import bridge from "./index.ts";

type Handler = (event: object, ctx: object) => unknown;

const starts: Handler[] = [];
const on = (name: string, handler: Handler) => name === "session_start" && starts.push(handler);
bridge({ on, events: { on: () => () => {} } } as unknown as ExtensionAPI);
const sessionManager = { getSessionId: () => "worker", getSessionFile: () => undefined };
for (const start of starts) await start({}, { agent: { kind: "main" }, sessionManager });
postMessage(process.env.NOLI_BRIDGE_TOKEN ?? "");
