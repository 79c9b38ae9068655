// A live child's session. For a child on a worker thread, a later omp hands over a proxy that has
// only part of it (source of 18.17).

import type { AgentSession } from "@oh-my-pi/pi-coding-agent";
import { attempt } from "./link.ts";

/** A proxy has no `followUp`, and its entries and tools are current only while someone subscribes. */
export function isProxy(session: AgentSession): boolean {
  return typeof session.followUp !== "function";
}

/** Resolves once the text is queued, or the child has begun a run on it. */
export async function followUp(session: AgentSession, text: string): Promise<void> {
  if (!isProxy(session)) return session.followUp(text);
  // An idle child takes a prompt at once, and the call then lasts as long as the run.
  const running = Promise.withResolvers<true>();
  const unsubscribe = attempt(() =>
    session.subscribeRunState((state) => state === "running" && running.resolve(true)),
  );
  try {
    // With expansion, a text that begins with a slash would be run as a command.
    const prompted = session.prompt(text, { streamingBehavior: "followUp", expandPromptTemplates: false });
    if ((await Promise.race([prompted, running.promise])) === false)
      throw new Error("it dropped the message");
  } finally {
    attempt(() => unsubscribe?.());
  }
}
