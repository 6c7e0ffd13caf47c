import type { Log } from "../engine/host/ports.ts";

/** One JSON object a line, on stderr: stdout belongs to the model's text. */
export const jsonLog: Log = (level, message, fields) => {
  // Unlike a write to the stream, this cannot end the process when stderr is closed or its disk is full.
  console.error(JSON.stringify({ time: new Date().toISOString(), level, message, ...fields }));
};

/** For a program or a command whose stderr is not a server's log. */
export const quietLog: Log = (level, message, fields) => {
  if (level !== "info") jsonLog(level, message, fields);
};
