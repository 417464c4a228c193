// Keyboard shortcuts. None of them decides anything: that takes a button.

import { all, closest, find, on, the } from "./dom.js";
import { focusOn } from "./steady.js";
import { go } from "./view.js";

/** What follows `g`. */
const PLACES = new Map(
  Object.entries({ b: "/", i: "/inbox", c: "/crew", s: "/specs", t: "/tasks", m: "/mail", p: "/spend" }),
);
let previous = "";

/** Moves the focus among these elements, or with none in focus to the first on screen. @param {string} selector @param {number} by */
function step(selector, by) {
  const [elements, focused] = [all(selector), document.activeElement];
  const place = elements.findLastIndex((element) => element.contains(focused));
  const onScreen = () =>
    elements.find(
      (element) =>
        (closest(element, ".lines") ?? element).getBoundingClientRect().bottom > 0 &&
        element.getBoundingClientRect().top > 0,
    );
  const next = place < 0 ? onScreen() : elements[place + by];
  focusOn(next, { preventScroll: true });
  next?.scrollIntoView({ block: next.matches(".file") ? "start" : "nearest" });
}

function help() {
  /** @type {HTMLDialogElement} */ (the("#help")).showModal();
}

const lineOrItem = () => (find("#diff") ? "#diff .file:not(.folded) .row button" : "main .item");

/** @type {Map<string, () => unknown>} */
const SHORTCUTS = new Map(
  Object.entries({
    j: () => step(lineOrItem(), 1),
    k: () => step(lineOrItem(), -1),
    "]": () => step("#diff .file", 1),
    "[": () => step("#diff .file", -1),
    n: () => go("/changes/new"),
    r: () => find("#review textarea")?.focus(),
    R: () => find(":is(#revised, #swapped):not([hidden]) button")?.click(),
    "/": async () => {
      if (!find("#search")) await go("/mail");
      find("#search")?.focus();
    },
    "?": help,
  }),
);

on("click", "[data-help]", help);

document.addEventListener("keydown", (event) => {
  const field = closest(event.target, "textarea, select, input:not([type=checkbox])");
  const afterG = previous === "g" && PLACES.get(event.key);
  previous = field ? "" : event.key;
  if (find("dialog[open]") || event.isComposing) return;
  if (event.key === "Escape") {
    find(".menu[open]")?.removeAttribute("open");
    const draft = closest(field, ".draft");
    if (draft) the("[data-done]", draft).click();
    else focusOn(field && closest(field, ".item, main"), { preventScroll: true });
  } else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    // The button that the text belongs to is the one with the form's own action.
    const around = closest(field, "form, .draft");
    if (around) find("button:not([formaction])", around)?.click();
  } else if (event.key === "Enter" && closest(event.target, ".item") === event.target) {
    find("a.title, a.button", /** @type {HTMLElement} */ (event.target))?.click();
  } else if (!field && !event.metaKey && event.ctrlKey === event.altKey && (afterG || SHORTCUTS.has(event.key))) {
    event.preventDefault();
    if (afterG) go(afterG);
    else SHORTCUTS.get(event.key)?.();
  }
});
