// Ties a fake to one test, without importing any test runner.

import { FakeOmp, type Options } from "./fixture.js";

/** What node:test and vitest give a test. bun gives nothing. */
interface Context {
  skip?: (why: string) => void;
  signal?: AbortSignal;
}

/**
 * Makes the function of a test for node:test, vitest or bun. `body` gets a new {@link FakeOmp}, and then
 * whatever the runner passes. If it fails, the error gains the report; if not, the fake is finished.
 *
 * @example
 * test("review", withFakeOmp({ replies: ["Looks good."] }, async (omp) => {
 *   assert.equal(await review({ env: omp.env }), "Looks good.");
 * }));
 */
export function withFakeOmp<Args extends unknown[]>(
  options: Options,
  body: (omp: FakeOmp, ...args: Args) => unknown,
): (...args: Args) => Promise<void> {
  return async (...args) => {
    const context = args[0] as Context | null | undefined;
    const omp = new FakeOmp(options);
    if (omp.skipped && typeof context?.skip === "function") {
      omp.abandon();
      return context.skip(omp.skipped.replace("skipped: ", ""));
    }
    // A test that is running cannot be skipped in bun, so it stays on the fake.
    if (omp.skipped) process.stderr.write(`${omp.skipped}\n`);
    const onTimeout = () => process.stderr.write(omp.abandon());
    const signal = context?.signal instanceof AbortSignal ? context.signal : undefined;
    signal?.addEventListener("abort", onTimeout);
    try {
      await body(omp, ...args);
    } catch (error) {
      throw withReport(error, omp.abandon());
    } finally {
      signal?.removeEventListener("abort", onTimeout);
    }
    omp.finish();
  };
}

/** The error stays the same object, so that a runner still shows its diff. Some show only the stack. */
function withReport(error: unknown, report: string): unknown {
  if (!(error instanceof Error)) {
    process.stderr.write(report);
    return error;
  }
  const message = `${error.message}\n\n${report}`;
  const stack = error.stack?.replace(error.message, () => message);
  // A DOMException's message has no setter.
  return Object.defineProperties(error, {
    message: { value: message, configurable: true, writable: true },
    stack: { value: stack, configurable: true, writable: true },
  });
}
