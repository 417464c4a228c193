// Fetches a diff and its later parts, and folds its files.

import { askForHtml } from "./broker.js";
import { placeNotes } from "./comments.js";
import { all, closest, copyOf, find, messageOf, on, parse } from "./dom.js";
import { restoreScroll } from "./view.js";

/** Each diff that has been asked for, with its parts. @type {WeakMap<HTMLElement, Map<string, Promise<void>>>} */
const requests = new WeakMap();

const nearScreen = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      fetchPart(closest(target, "#diff"), target.getAttribute("data-part") ?? "");
    }
  },
  { rootMargin: "3000px" },
);

/** A block that is not laid out yet takes about its room. @param {HTMLElement} block */
function reserveRoom(block) {
  block.style.setProperty("--rows", block.dataset.rows ?? "");
}

/** @param {HTMLElement | null} holder @param {string} part */
function fetchPart(holder, part) {
  const parts = holder && requests.get(holder);
  if (!holder || !parts) return;
  const fill = async () => {
    const { html } = await askForHtml(`${holder.dataset.source}&part=${part}`);
    for (const block of all(".lines", parse(html))) {
      const placeholder = find(`#${block.id}`, holder);
      if (placeholder) nearScreen.unobserve(placeholder);
      placeholder?.replaceWith(block);
      reserveRoom(block);
    }
    placeNotes();
  };
  const fail = (/** @type {unknown} */ error) => {
    parts.delete(part);
    for (const block of all(`[data-part="${part}"]`, holder))
      block.replaceChildren(copyOf("diff-failed", messageOf(error)));
  };
  if (!parts.has(part)) parts.set(part, fill().catch(fail));
  return parts.get(part);
}

async function fetchDiff() {
  const holder = find("#diff");
  if (!holder || requests.has(holder)) return;
  requests.set(holder, new Map());
  nearScreen.disconnect();
  try {
    holder.replaceChildren(parse((await askForHtml(holder.dataset.source ?? "")).html));
  } catch (error) {
    requests.delete(holder);
    return holder.replaceChildren(copyOf("diff-failed", messageOf(error)));
  }
  if (!holder.isConnected) return;
  all(".lines", holder).forEach(reserveRoom);
  for (const file of all(".file[data-digest]", holder))
    if (localStorage.getItem(viewedKey(file))) markViewed(file, true);
  if (innerWidth < 1000) find(".file-list", holder)?.removeAttribute("open");
  placeNotes();
  if (scrollY === 0 || history.state?.scrolled) restoreScroll();
  for (const block of all("[data-part]", holder)) nearScreen.observe(block);
  // So that the browser's search finds every line.
  for (const part of new Set(all("[data-ahead]", holder).map((block) => block.dataset.part ?? ""))) {
    if (holder.isConnected) await fetchPart(holder, part);
  }
}

/** @param {HTMLElement} file */
const viewedKey = (file) => `viewed-${location.pathname}-${file.dataset.digest}`;

/** @param {HTMLElement} file @param {boolean} isFolded */
function fold(file, isFolded) {
  const isAbove = file.getBoundingClientRect().top < 0;
  file.classList.toggle("folded", isFolded);
  find(".fold", file)?.setAttribute("aria-expanded", String(!isFolded));
  if (isAbove) file.scrollIntoView();
}

/** @param {HTMLElement} file @param {boolean} isViewed */
function markViewed(file, isViewed) {
  /** @type {HTMLInputElement} */ (find(".viewed input", file)).checked = isViewed;
  fold(file, isViewed);
}

document.addEventListener("shown", fetchDiff);
on("click", "#diff [data-again]", (button) => {
  const block = closest(button, "[data-part]");
  return block ? fetchPart(find("#diff"), block.dataset.part ?? "") : fetchDiff();
});
on("click", ".file", (file, event) => closest(event.target, ".fold") && fold(file, !file.matches(".folded")));
on("change", ".file", (file, { target }) => {
  if (!(target instanceof HTMLInputElement)) return;
  if (target.checked) localStorage.setItem(viewedKey(file), "yes");
  else localStorage.removeItem(viewedKey(file));
  markViewed(file, target.checked);
});
