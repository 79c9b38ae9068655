// Tells a stand-in that records the call which sessions it has, as `shared/notes.rs` reads them.
import { appendFileSync, statSync } from "node:fs";
import type { ExtensionAPI, ExtensionContext } from "@oh-my-pi/pi-coding-agent";

export function noteSessions(pi: ExtensionAPI, notes: string): void {
  const note = (_: unknown, { sessionManager }: ExtensionContext): void => {
    const file = sessionManager.getSessionFile() ?? null;
    const size = (file && statSync(file, { throwIfNoEntry: false })?.size) || 0;
    appendFileSync(notes, `${JSON.stringify({ session: { id: sessionManager.getSessionId(), file, size } })}\n`);
  };
  pi.on("session_start", note);
  pi.on("session_switch", note);
  pi.on("session_branch", note);
}
