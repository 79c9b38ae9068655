// Ties a fake to one test, without importing any test runner.

import { types } from "node:util";
import { FakeOmp, type Options } from "./fixture.js";
import { allowTimeForRealOmp } from "./timeouts.js";

const isRunOnRealOmp = process.env.OMPKIT_PLAYER === "real";

// Also for the tests that make a FakeOmp themselves.
if (isRunOnRealOmp) allowTimeForRealOmp();

/** What node:test and vitest give a test. bun and Jest give nothing. */
interface Context {
  skip: (...args: unknown[]) => void;
  signal?: AbortSignal;
  /** node:test names the test in the first, and vitest in the second. */
  fullName?: string;
  task?: { name?: string };
}

/**
 * Makes the function of a test for node:test, vitest, Jest or bun. `body` gets a new {@link FakeOmp}, and
 * then whatever the runner passes. If it fails, the error gains the report; if not, the fake is finished.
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
  if (options.realOnly || isRunOnRealOmp) allowTimeForRealOmp();
  const test = async (...args: Args) => {
    // vitest's `test.for` passes its case first.
    const context = args.find(isContext) as Context | undefined;
    const omp = new FakeOmp({ name: context?.fullName ?? context?.task?.name, ...options });
    if (omp.skipped && context) {
      omp.abandon();
      return context.skip(omp.skipped.replace("skipped: ", ""));
    }
    // A test that is running cannot be skipped in bun or Jest, so it stays on the fake.
    if (omp.skipped) process.stderr.write(`${omp.skipped}\n`);
    const hasSkipped = watchSkips(context);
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
    if (hasSkipped()) omp.abandon();
    else omp.finish();
  };
  // vitest learns from a function's text which fixtures of `test.extend` it wants.
  return Object.assign(test, { toString: () => withoutFirstParameter(String(body)) });
}

function isContext(arg: unknown): boolean {
  return typeof (arg as Partial<Context> | null | undefined)?.skip === "function";
}

/** In node:test, `skip` returns, and the test goes on. vitest's throws, unless its condition is false. */
function watchSkips(context: Context | undefined): () => boolean {
  let hasSkipped = false;
  if (context) {
    const skip = context.skip.bind(context);
    context.skip = (...args) => {
      hasSkipped ||= args[0] !== false;
      skip(...args);
    };
  }
  return () => hasSkipped;
}

function withoutFirstParameter(source: string): string {
  const start = /^[^(=]*\(\s*(?:\{[^}]*\})?[^,)]*,?/.exec(source);
  return start ? `(${source.slice(start[0].length)}` : "() => {}";
}

/** The error stays the same object, so that a runner still shows its diff. Some show only the stack. */
function withReport(error: unknown, report: string): unknown {
  // Under Jest, the errors of Node's own modules are of another realm.
  if (!(error instanceof Error || types.isNativeError(error))) {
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
