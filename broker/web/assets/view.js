// Shows the page that the URL names. After each change to it, the document gets the event "shown".

import { awaySince } from "./away.js";
import { askForHtml, SignedOut, Unreachable } from "./broker.js";
import { all, copyOf, find, messageOf, on, parse, the } from "./dom.js";
import { morph } from "./morph.js";
import { forgetRead, withRevisionOf } from "./revisions.js";
import { focusOn, steadily, wouldDisturb } from "./steady.js";
import { showTimes } from "./times.js";

/** What is on screen. `position` is where the broker's logs ended when it was last asked for. */
export const shown = { path: "", html: "", position: "" };
/** A newer copy that waits for the pointer to move on. */
let held = "";
/** Only the latest request's answer counts. */
let requests = 0;
/** The next page is another view of this one, so scroll position and focus stay. */
let stays = false;

const path = () => location.pathname + location.search;

/** Returns what went wrong, if anything. @param {{afterAction?: boolean}} [options] */
export async function load({ afterAction = false } = {}) {
  const [request, isNew] = [++requests, shown.path !== path()];
  document.body.classList.toggle("busy", isNew);
  try {
    const { html, position } = await askForHtml(path(), { "Crewline-Away-Since": awaySince() });
    if (request !== requests) return null;
    shown.position = position;
    if (isNew) open(html);
    else update(html, afterAction);
    the("#offline").hidden = true;
    return null;
  } catch (error) {
    if (request === requests) fail(error, isNew);
    return error;
  } finally {
    if (request === requests) {
      document.body.classList.remove("busy");
      document.dispatchEvent(new Event("loaded"));
    }
  }
}

/** @param {string} html */
function pageOf(html) {
  const page = the("#page", parse(html));
  document.title = `${page.dataset.title} · crewline`;
  showTimes(page);
  return page;
}

/** @param {string} html */
function announce(html) {
  Object.assign(shown, { path: path(), html });
  [held, the("#held").hidden] = ["", true];
  document.dispatchEvent(new Event("shown"));
}

/** @param {string} html */
function open(html) {
  if (stays) morph(the("#page"), pageOf(html));
  else the("#page").replaceWith(pageOf(html));
  the("#revised").hidden = true;
  announce(html);
  if (!stays) {
    focusOn(find("[autofocus]") ?? find("main"), { preventScroll: true });
    restoreScroll();
  }
  stays = false;
}

export function restoreScroll() {
  const target = location.hash && document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (target instanceof HTMLDetailsElement) target.open = true;
  if (target && history.state?.scrolled === undefined) target.scrollIntoView();
  else scrollTo(0, history.state?.scrolled ?? 0);
}

/** @param {string} latest @param {boolean} isWanted */
function update(latest, isWanted) {
  const earlier = withRevisionOf(shown.html, latest);
  const html = earlier ?? latest;
  [held, the("#held").hidden, the("#revised").hidden] = ["", true, !earlier];
  if (html === shown.html) return;
  const [old, fresh] = [the("#page"), pageOf(html)];
  if (!isWanted && wouldDisturb(shown.html, html)) {
    morph(the("#top"), the("#top", fresh));
    [held, the("#held").hidden] = [latest, false];
    return;
  }
  steadily(() => {
    morph(old, fresh);
    announce(html);
  });
}

/** @param {unknown} error @param {boolean} isNew */
export function fail(error, isNew) {
  shown.position = "";
  const keepsPage = error instanceof Unreachable && (!isNew || stays);
  the("#offline").hidden = !keepsPage;
  if (error instanceof SignedOut) {
    showSignedOut(shown.html ? "Your session has expired, or was revoked." : "");
  } else if (!keepsPage) {
    the("main").replaceChildren(copyOf("failed", messageOf(error)));
    forgetPage();
  }
}

/** @param {string} why */
export function showSignedOut(why) {
  the("#page").replaceWith(copyOf("signed-out", why));
  document.title = "crewline";
  forgetPage();
}

function forgetPage() {
  Object.assign(shown, { path: "", html: "", position: "" });
  [held, stays] = ["", false];
  for (const notice of all("#held, #revised, #swapped")) notice.hidden = true;
}

/** The chosen crew stays chosen. @param {string} target @param {boolean} [stay] */
export function go(target, stay = false) {
  const [url, crew] = [new URL(target, location.href), new URLSearchParams(location.search).get("crew")];
  if (crew && !url.searchParams.has("crew")) url.searchParams.set("crew", crew);
  if (url.searchParams.get("crew") === "") url.searchParams.delete("crew");
  rememberScroll();
  if (url.href !== location.href) history.pushState(null, "", url);
  [shown.path, stays] = ["", stay];
  return load();
}

function rememberScroll() {
  history.replaceState({ scrolled: scrollY }, "");
}

history.scrollRestoration = "manual";
window.addEventListener("pagehide", rememberScroll);
window.addEventListener("scrollend", () => shown.path === path() && !find(".loading") && rememberScroll());
window.addEventListener("popstate", () => (shown.path === path() ? restoreScroll() : load()));
document.addEventListener("aim-changed", () => held && shown.path === path() && update(held, false));
on("click", "#show-revision", () => {
  forgetRead();
  return go(location.href, true);
});
on("click", "#page > main > .empty [data-again]", () => load());
on("click", "a[href]", (link, event) => {
  const href = link.getAttribute("href") ?? "";
  if (event.defaultPrevented) return;
  if (href.startsWith("#")) return rememberScroll();
  if (!/^[/?]/.test(href) || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(href, "stay" in link.dataset);
});
document.addEventListener("click", (event) => {
  for (const menu of all(".menu[open]")) if (!event.composedPath().includes(menu)) menu.removeAttribute("open");
});
