export { type Conversation, FakeOmp, type Options } from "./fixture.js";
export { programPath } from "./programs.js";
export { type Call, FakeOmpError, type Message, type Request, type Transcript } from "./records.js";
export { withFakeOmp } from "./runners.js";
export type * from "./scenario.js";
