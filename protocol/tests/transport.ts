// The client of transport.rs. It sends one frame to the socket or named pipe that its argument names,
// and prints the reply.

import { connect } from "node:net";
import { createInterface } from "node:readline";

const params = { agentId: "Alpha", text: "止".repeat(80_000) };
const socket = connect({ path: process.argv[2] ?? "" });
socket.write(`${JSON.stringify({ id: 1, method: "agents.steer", sessionId: "s", params })}\n`);
for await (const line of createInterface({ input: socket })) {
  await Bun.write(Bun.stdout, line);
  break;
}
socket.destroy();
