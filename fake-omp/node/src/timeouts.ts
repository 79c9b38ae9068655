// vitest, Jest and bun give a test five seconds, in which real omp may not even start.

/** Long enough to install a release as well. */
const REAL_OMP_MS = 300_000;

interface Runners {
  /** What `vi.setConfig` changes. vitest can be imported only by `await`, after the test is defined. */
  __vitest_worker__?: { config: { testTimeout: number; hookTimeout: number } };
  /** What `jest.setTimeout` sets, on an object that only a test's own module is given. */
  [timeout: symbol]: number | undefined;
}

/** Raises the default timeout of the tests that this file has yet to define. One of their own wins. */
export function allowTimeForRealOmp(): void {
  const globals = globalThis as unknown as Runners;
  const vitest = globals.__vitest_worker__?.config;
  if (vitest) {
    // 0 is no limit.
    vitest.testTimeout &&= Math.max(vitest.testTimeout, REAL_OMP_MS);
    vitest.hookTimeout &&= Math.max(vitest.hookTimeout, REAL_OMP_MS);
  } else if (process.versions.bun && process.env.NODE_ENV === "test") {
    require("bun:test").setDefaultTimeout(REAL_OMP_MS);
  } else if (process.env.JEST_WORKER_ID) {
    globals[Symbol.for("TEST_TIMEOUT_SYMBOL")] ??= REAL_OMP_MS;
  }
}
