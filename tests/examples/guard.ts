import type { ExtensionAPI } from "@oh-my-pi/pi-coding-agent";

export default function (pi: ExtensionAPI): void {
  pi.on("tool_call", async (call, ctx) => {
    if (call.toolName !== "bash" || (await ctx.ui.confirm("Run it?", String(call.input.command)))) return;
    ctx.ui.notify("Blocked a command.");
    return { block: true, reason: "The user said no." };
  });
}
