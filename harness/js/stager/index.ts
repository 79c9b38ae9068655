// The extension with which ompkit stages a scenario's tool calls on real omp. It only carries out
// orders: the scripted model's server decides what becomes of each call.

// omp parses every file that it can reach by a literal import with Babel, which is slow.
const sessions = "./sessions.ts";
const { stager }: typeof import("./sessions.ts") = await import(sessions);

export default stager;
