// The Noli bridge's extension for omp. It reports facts to a sidecar and carries out its calls; the
// socket and every decision are the sidecar's. `ompkit extension` wrote this folder.

// omp parses every file that it can reach by a literal import with Babel, which costs it a quarter of
// a second here. A computed import leaves them to Bun. They need none of omp's import rewriting.
const factory = "./factory.ts";
const { noliBridge }: typeof import("./factory.ts") = await import(factory);

export default noliBridge;
