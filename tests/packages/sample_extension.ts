// An extension that uses each thing that a conversation reports.

import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { ExtensionAPI } from "@oh-my-pi/pi-coding-agent";

export default function (pi: ExtensionAPI): void {
  pi.on("before_agent_start", (event) => ({ systemPrompt: [...event.systemPrompt, "Speak as a pirate."] }));
  pi.on("turn_end", () => {
    throw new Error("Too late.");
  });
  pi.registerTool({
    name: "shout",
    label: "Shout",
    description: "Says it louder.",
    loadMode: "essential",
    parameters: pi.zod.object({ text: pi.zod.string() }),
    execute: async (_id, { text }) => ({
      content: [{ type: "text", text: text.toUpperCase() }],
      details: { n: 1 },
    }),
  });
  pi.registerCommand("greet", {
    handler: async (_args, ctx) => {
      const greeting = await ctx.ui.select("How?", ["Hello", "Ahoy"]);
      ctx.ui.notify(`${greeting}, ${await ctx.ui.input("Who?")}.`);
    },
  });
  pi.registerCommand("count", {
    handler: async (_args, ctx) => {
      const file = join(pi.pi.getAgentDir(), "count");
      appendFileSync(file, "x");
      ctx.ui.notify(readFileSync(file, "utf8"));
    },
  });
}
