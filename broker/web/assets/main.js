import "./adding.js";
import "./attachments.js";
import "./diff.js";
import "./forms.js";
import "./keys.js";
import "./theme.js";
import { SESSION, SignedOut, signIn } from "./broker.js";
import { follow } from "./live.js";
import { load, showSignedOut } from "./view.js";

const LINK = "#sign-in=";

/** A used link does no harm to a browser that is signed in already. */
async function start() {
  const link = location.hash.startsWith(LINK) && location.hash.slice(LINK.length);
  if (link) history.replaceState(null, "", location.pathname + location.search);
  const refusal = link && (await signIn(link).catch((error) => error));
  const error = await load();
  if (error instanceof SignedOut && refusal) showSignedOut(refusal.message);
  return error;
}

window.addEventListener("hashchange", () => location.hash.startsWith(LINK) && start());
window.addEventListener("storage", (event) => (event.key === SESSION || event.key === null) && load());
follow(await start());
