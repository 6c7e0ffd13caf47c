import { describe } from "vitest";

describe("at and past a limit, in 512 MB", () => import("./refusals.ts"));
describe("patterns", () => import("./patterns.ts"));
describe("below the limits", () => import("./growth.ts"));
