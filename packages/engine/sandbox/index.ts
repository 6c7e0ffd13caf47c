import { Capacity, Share } from "../host/capacity.ts";
import type { Sandbox } from "../host/ports.ts";
import { supervise } from "./supervise.ts";

/** A Python process takes some 200 MB, and one run may have 64 branches. */
const MAX_PROCESSES = 8;

/** Each request gets a fresh process, which alone loads an interpreter. An abort kills it and rejects. */
export function createSandbox(): Sandbox {
  const processes = new Capacity(MAX_PROCESSES);
  return async (request, signal, inQueue) => {
    const place = new Share(processes, signal, inQueue);
    try {
      await place.hold(1);
      return await supervise(request, signal);
    } finally {
      place.release();
    }
  };
}
