// Requests to the broker. The session is kept in localStorage, which unlike a cookie belongs to this port alone.

export const SESSION = "session";

export class Unreachable extends Error {}
export class SignedOut extends Error {}

/**
 * Throws unless it succeeded.
 * @param {string} path @param {RequestInit & {headers?: Record<string, string>}} [options]
 */
export async function ask(path, options = {}) {
  const headers = { "Crewline-Session": localStorage.getItem(SESSION) ?? "none", ...options.headers };
  const unreachable = new Unreachable("The broker is not answering. If it is stopped, run: crewline status");
  // Joined as text, so that a path which starts with two slashes cannot name another host.
  const reply = await fetch(location.origin + path, { ...options, headers, mode: "same-origin" }).catch((error) => {
    throw options.signal?.aborted ? error : unreachable;
  });
  if (reply.ok) return reply;
  // A proxy answers for a broker that does not.
  if (reply.status > 500) throw unreachable;
  const text = (await reply.text()) || "There is no such page.";
  throw reply.status === 401 ? new SignedOut(text) : new Error(text);
}

/** @param {string} path @param {Record<string, string>} [headers] */
export async function askForHtml(path, headers = {}) {
  const reply = await ask(path, { headers });
  // An attachment has another type, and so can never be taken for a page.
  if (!reply.headers.get("Content-Type")?.startsWith("text/html")) throw new Error("There is no such page.");
  return { html: await reply.text(), position: reply.headers.get("Crewline-Position") ?? "" };
}

/** @param {string} path @param {URLSearchParams | FormData} body @param {string} call */
export async function act(path, body, call) {
  const reply = await ask(path, { method: "POST", body, headers: { "Crewline-Call": call } });
  return { said: await reply.text(), next: reply.headers.get("Crewline-Next") };
}

/** Names an action, so that it takes effect once however often it is sent. The broker wants the time first. */
export function newCall() {
  const time = Date.now().toString(16).padStart(12, "0");
  return `${time}7${crypto.randomUUID().replaceAll("-", "").slice(13)}`;
}

/** @param {string} link */
export async function signIn(link) {
  const reply = await ask("/sign-in", { method: "POST", headers: { "Crewline-Link": link } });
  localStorage.setItem(SESSION, await reply.text());
}
