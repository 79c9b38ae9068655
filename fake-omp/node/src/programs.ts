import { dirname, join } from "node:path";

/** Where one of the native programs is. They come in a package for this platform. */
export function programPath(name: "ompkit" | "fake-omp" | "noli-bridge"): string {
  const platformPackage = `ompkit-${process.platform}-${process.arch}`;
  try {
    const manifest = require.resolve(`${platformPackage}/package.json`);
    return join(dirname(manifest), "bin", process.platform === "win32" ? `${name}.exe` : name);
  } catch (cause) {
    throw new Error(
      `${platformPackage} is not installed: ompkit has no build for this platform, or that package was left out`,
      { cause },
    );
  }
}
