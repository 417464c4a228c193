// An approval is for what was read. So a newer revision comes only when the owner asks for it, and never unannounced.

import { all, find, on, parse, the } from "./dom.js";

/** The fresh page, but with what the old one shows of its revision. Null if that is still the latest. @param {string} html @param {string} freshHtml */
export function withRevisionOf(html, freshHtml) {
  const { revision } = the("#page").dataset;
  if (revision === "0") return null;
  const fresh = the("#page", parse(freshHtml));
  if (revision === fresh.dataset.revision) return null;
  fresh.dataset.revision = revision;
  for (const part of all("[data-of-revision]", parse(html))) find(`#${part.id}`, fresh)?.replaceWith(part);
  return fresh.outerHTML;
}

const readKey = () => `read-${location.pathname}`;
/** What this tab has had open counts first. A new tab goes by the others. */
const STORES = [sessionStorage, localStorage];

/** The next revision to be shown is expected. */
export function forgetRead() {
  for (const store of STORES) store.removeItem(readKey());
}

function compareWithRead() {
  const revision = the("#page").dataset.revision ?? "0";
  const read = STORES.map((store) => store.getItem(readKey())).find(Boolean) ?? revision;
  the("#swapped").hidden = revision === "0" || read === revision;
  if (revision !== "0") for (const store of STORES) store.setItem(readKey(), store.getItem(readKey()) ?? read);
}

document.addEventListener("shown", compareWithRead);
on("click", "#swapped button", () => {
  forgetRead();
  compareWithRead();
});
