import * as z from "zod";
import { type Route, route } from "../api/route.ts";

export const liveRoute: Route = route({
  method: "GET",
  path: "/v1/live",
  summary: "Find the WebSocket for live conversations, which takes the same key",
  access: "full",
  result: z.object({ url: z.string().optional().describe("Missing when the WebSocket is at this very address") }),
  handle: async ({ options }) => ({ url: options.liveUrl }),
});
