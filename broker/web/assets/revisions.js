// An approval is for what was read. So a newer revision comes only when the owner asks for it, and never unannounced.

import { all, find, on, parse, the } from "./dom.js";

/** The fresh page, but with what the old one shows of its revision. Null if that is still the latest. @param {string} html @param {string} freshHtml */
export function withRevisionOf(html, freshHtml) {
  const [old, fresh] = [the("#page", parse(html)), the("#page", parse(freshHtml))];
  if (old.dataset.revision === "0" || old.dataset.revision === fresh.dataset.revision) return null;
  fresh.dataset.revision = old.dataset.revision;
  for (const part of all("[data-of-revision]", old)) find(`#${part.id}`, fresh)?.replaceWith(part);
  return fresh.outerHTML;
}

const readKey = () => `read-${location.pathname}`;

/** The next revision to be shown is expected. */
export function forgetRead() {
  localStorage.removeItem(readKey());
}

function compareWithRead() {
  const [revision, read] = [the("#page").dataset.revision ?? "0", localStorage.getItem(readKey())];
  if (revision !== "0" && !read) localStorage.setItem(readKey(), revision);
  the("#swapped").hidden = revision === "0" || !read || read === revision;
}

document.addEventListener("shown", compareWithRead);
on("click", "#swapped button", () => {
  forgetRead();
  compareWithRead();
});
