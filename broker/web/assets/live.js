// Keeps the page up to date. One request waits at the broker until something happens, and nothing else runs meanwhile.

import { ask, SignedOut, Unreachable } from "./broker.js";
import { load, shown } from "./view.js";

/** The least time between two updates, for a tab in view and for a hidden one. */
const PAUSE_MS = 250;
const HIDDEN_PAUSE_MS = 5000;
const LONGEST_RETRY_MS = 5000;

/** Ends the current wait, when there is something else to wait for. */
let interruption = new AbortController();
let awaited = "";

document.addEventListener("visibilitychange", () => interruption.abort());
window.addEventListener("online", () => interruption.abort());
document.addEventListener("loaded", () => shown.position !== awaited && interruption.abort());

/** @param {number | null} milliseconds With none, until it is interrupted. @returns {Promise<unknown>} */
function pause(milliseconds) {
  interruption = new AbortController();
  return new Promise((resolve) => {
    interruption.signal.addEventListener("abort", resolve);
    if (milliseconds !== null) setTimeout(resolve, milliseconds);
  });
}

/** Whether the page should be asked for again. */
async function hasMoved() {
  interruption = new AbortController();
  const { signal } = interruption;
  const wait = () => ask(`/live?${document.hidden ? awaited.split("&")[0] : awaited}`, { signal });
  try {
    // A browser opens only six connections to a host, so hidden tabs take turns.
    const reply = await (document.hidden ? navigator.locks.request("hidden tab", { signal }, wait) : wait());
    return reply.status !== 204;
  } catch {
    return !signal.aborted;
  }
}

/** @param {unknown} error What became of the first load. */
export async function follow(error) {
  for (let failures = 0; ;) {
    awaited = shown.position;
    if (awaited) {
      failures = 0;
      if (!(await hasMoved())) continue;
    } else {
      const isLasting = error instanceof SignedOut || (error && !(error instanceof Unreachable) && failures > 3);
      await pause(isLasting ? null : Math.min(LONGEST_RETRY_MS, PAUSE_MS * 2 ** failures++));
      if (shown.position) continue;
    }
    const started = performance.now();
    error = await load();
    awaited = shown.position;
    // A busy crew must not keep the broker rendering.
    if (!error) await pause(Math.max(document.hidden ? HIDDEN_PAUSE_MS : PAUSE_MS, 5 * (performance.now() - started)));
  }
}
