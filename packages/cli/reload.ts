import { statSync } from "node:fs";
import { invalid, messageOf } from "../core/values/errors.ts";
import type { Engine } from "../engine/host/engine.ts";
import { hostProblems } from "../engine/submit/check-host.ts";
import { documentsIn } from "../local/project/agents.ts";
import { locate } from "../local/project/document.ts";
import { type Project, withAgents } from "../local/project/load.ts";
import { assertHost } from "../sdk/engines/embedded.ts";
import { type Io, note } from "./terminal.ts";

/** Polled, since file events miss a folder that is replaced or mounted from elsewhere, as in a checkout or a container. */
const POLL_MS = 300;

function fingerprint(folder: string): string {
  try {
    return documentsIn(folder)
      .map((file) => ({ file, ...statSync(file) }))
      .map(({ file, ctimeMs, size }) => `${file} ${ctimeMs} ${size}`)
      .join("\n");
  } catch (error) {
    return messageOf(error);
  }
}

/** Keeps the engine's agents as their files are, until the returned function is called. A run keeps the agents that it began with. */
export function reloadAgents(io: Io, project: Project, engine: Engine): () => void {
  let seen = fingerprint(project.agentsPath);
  const timer = setInterval(() => {
    const before = seen;
    seen = fingerprint(project.agentsPath);
    if (seen === before) return;
    let next = project;
    try {
      next = withAgents(project);
      assertHost(next.host);
      // An agent that was already at fault does not hold back a change to another.
      const known = new Set(hostProblems(engine.host).map(({ path }) => path[1]));
      const added = hostProblems(next.host).filter(({ path }) => !known.has(path[1]));
      if (added.length) throw invalid("MANIFEST_INVALID", added);
      engine.host = next.host;
      note(io, `Reloaded the agents: ${Object.keys(next.host.agents).join(", ") || "none"}.`, "green");
    } catch (error) {
      note(io, `${messageOf(locate(error, next.origin))}\nThe last good agents are still being served.`, "red");
    }
  }, POLL_MS);
  return () => clearInterval(timer);
}
