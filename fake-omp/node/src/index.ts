export { type Call, FakeOmp, FakeOmpError, type Options } from "./fixture.js";
export { programPath } from "./programs.js";
export { withFakeOmp } from "./runners.js";
export type * from "./scenario.js";
