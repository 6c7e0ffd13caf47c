export { type TestClock, testClock } from "../local/test-clock.ts";
export { type TestProject, type TestProjectOptions, testProject } from "./testing/project.ts";
export * from "./testing/scripted-model.ts";
export type { StubbedRequest, WebhookStub } from "./testing/stubs.ts";
