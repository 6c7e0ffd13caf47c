import { describe } from "vitest";

// One test file, so that the engine is loaded once.
describe("state size", () => import("./state-size.ts"));
describe("duplicate work", () => import("./duplicate-work.ts"));
describe("waiting", () => import("./waiting.ts"));
describe("timers and signals", () => import("./timers.ts"));
describe("latency", () => import("./latency.ts"));
describe("retention", () => import("./retention.ts"));
describe("stumbles", () => import("./stumbles.ts"));
describe("repairs", () => import("./repairs.ts"));
describe("races", () => import("./races.ts"));

import "./turns.ts";
