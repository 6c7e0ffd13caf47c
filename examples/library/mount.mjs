import { Hono } from "hono";
import { InProcessExecutionEngine } from "stepwell";

const engine = new InProcessExecutionEngine({
  storeDirectory: ".stepwell",
  adminKey: process.env.STEPWELL_ADMIN_KEY,
  basePath: "/agents",
});

export const app = new Hono();
app.get("/", (context) => context.text("The shop"));
app.all("/agents/*", (context) => engine.fetch(context.req.raw));
