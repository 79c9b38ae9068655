// The entry for a launcher that names omp-noli's: `omp -e <package>/src/index.ts`.

// A computed import, for the reason given in ../index.ts.
const factory = "../factory.ts";
const { noliBridge }: typeof import("../factory.ts") = await import(factory);

export default noliBridge;
