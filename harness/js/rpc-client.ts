// Drives a program with the RpcClient from omp's own package, and prints what the client made of it.
// Usage: bun rpc-client.ts <path of rpc-client.ts in omp's package> <program> [its arguments]

import type * as Omp from "@oh-my-pi/pi-coding-agent/modes/rpc/rpc-client";

const [module, ...command] = process.argv.slice(2);
if (!module) throw new Error("name omp's rpc-client.ts and a program");
const { RpcClient }: typeof Omp = await import(module);

const client = new RpcClient({ command });
await client.start();
try {
  const before = await client.getState();
  const events = await client.promptAndWait("Say hello");
  const text = await client.getLastAssistantText();
  const messages = await client.getMessages();

  await client.setSubagentSubscription("progress");
  const child = Promise.withResolvers<string>();
  client.onSubagentLifecycle(({ id, status }) => status !== "started" && child.resolve(`${id} ${status}`));
  await client.promptAndWait("Spawn a child");
  const spawned = await child.promise;
  await client.abort();

  await client.newSession();
  const fresh = await client.getState();
  await client.switchSession(before.sessionFile ?? "");
  const back = await client.getState();

  const seen = {
    text,
    lastEvent: events.at(-1)?.type,
    roles: messages.map((message) => message.role),
    child: spawned,
    newSession: fresh.sessionId !== before.sessionId,
    switchedBack: back.sessionId === before.sessionId,
  };
  await Bun.write(Bun.stdout, `${JSON.stringify(seen)}\n`);
} finally {
  await client.stop();
}
