import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import type Database from "libsql";
import { sqlite } from "./installed.ts";

/** Which of the engines that have opened a store are still there. */
export interface Presence {
  readonly host: string;
  isGone(host: string): boolean;
  /** The other engines that sweep, and so find work that is left to them. */
  peers(): string[];
  /** Whether an engine has died since the last call. */
  noticeDeaths(): boolean;
  /** An engine that leaves work behind counts as having died, so that the others take it over. */
  leave(leftWork: boolean): void;
}

/** Ends the name of an engine that sweeps. */
const SWEEPS = ".sweeps";

const peersAmong = (hosts: string[], own: string): string[] =>
  hosts.filter((host) => host !== own && host.endsWith(SWEEPS));

export function memoryPresences(): (sweeps?: boolean) => Presence {
  const present = new Set<string>();
  let joined = 0;
  let deaths = 0;
  return (sweeps) => {
    const host = `memory-${++joined}${sweeps ? SWEEPS : ""}`;
    let noticed = deaths;
    present.add(host);
    return {
      host,
      isGone: (other) => !present.has(other),
      peers: () => peersAmong([...present], host),
      noticeDeaths() {
        const known = noticed;
        noticed = deaths;
        return deaths > known;
      },
      leave(leftWork) {
        present.delete(host);
        if (leftWork) deaths++;
      },
    };
  };
}

/** A new file is unlocked for an instant, so only an old one may be removed. */
const KEEP_MS = 60_000;

/**
 * Each engine holds a lock on an empty file, which the operating system drops when its process dies. Unlike a process
 * id, that stays true across reboots, containers and threads. Node has no file locks of its own, and SQLite does.
 */
export function filePresence(folder: string, sweeps?: boolean): Presence {
  const host = randomBytes(6).toString("hex") + (sweeps ? SWEEPS : "");
  mkdirSync(folder, { recursive: true });
  const lock = new (sqlite())(join(folder, host), { timeout: 5000 });
  lock.exec("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE");
  const isGone = (other: string): boolean => other !== host && !isLocked(join(folder, other));
  let dead: string[] = [];

  return {
    host,
    isGone,
    peers: () => peersAmong(readdirSync(folder), host).filter((other) => !isGone(other)),
    noticeDeaths() {
      const known = dead;
      dead = readdirSync(folder).filter(isGone);
      for (const file of dead.map((other) => join(folder, other))) {
        const created = statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
        if (created < Date.now() - KEEP_MS) rmSync(file, { force: true });
      }
      return dead.some((other) => !known.includes(other));
    },
    leave(leftWork) {
      lock.close();
      if (!leftWork) rmSync(join(folder, host), { force: true });
    },
  };
}

/** Any doubt counts as locked: the lease then expires in its own time. */
function isLocked(file: string): boolean {
  if (!existsSync(file)) return false;
  let probe: Database.Database | undefined;
  try {
    probe = new (sqlite())(file);
    probe.exec("PRAGMA schema_version");
    return false;
  } catch {
    return true;
  } finally {
    probe?.close();
  }
}
