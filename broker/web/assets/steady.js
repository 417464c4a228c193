// Keeps an update from moving what the owner is about to click.

import { all, closest, find, parse, toast } from "./dom.js";

/** A click this soon after its button moved was aimed at something else. */
const REACTION_MS = 500;
const BUTTONS = "main :is(form button, a.button, a.title)";

/** What the mouse is on. @type {HTMLElement | null} */
let aim = null;
let isPressed = false;
let pointerMovedAt = 0;
/** @type {WeakMap<Element, number>} */
const movedAt = new WeakMap();

/** @param {HTMLElement | null} element */
function aimAt(element) {
  const isOver = aim !== element;
  aim = element;
  if (isOver) document.dispatchEvent(new Event("aim-changed"));
}

document.addEventListener("pointermove", (event) => {
  if (event.pointerType === "touch") return;
  pointerMovedAt = performance.now();
  aimAt(closest(event.target, "main :is(a, button, summary, label, input, select, .item)"));
});
document.documentElement.addEventListener("pointerleave", () => aimAt(null));
document.addEventListener("keydown", () => aimAt(null));
window.addEventListener("blur", () => aimAt(null));
document.addEventListener("pointerdown", () => {
  isPressed = true;
});
for (const type of ["pointerup", "pointercancel", "contextmenu"]) {
  // After the click that follows.
  document.addEventListener(type, () =>
    setTimeout(() => {
      isPressed = false;
      aim = null;
      document.dispatchEvent(new Event("aim-changed"));
    }),
  );
}

document.addEventListener("click", (event) => {
  const button = closest(event.target, BUTTONS);
  const moved = button && movedAt.get(button);
  if (!moved || event.detail === 0) return;
  const wasAimedBefore = performance.now() - moved < REACTION_MS && pointerMovedAt < moved;
  if (wasAimedBefore || event.detail > 1) {
    event.preventDefault();
    toast("The page had just changed, so that click did nothing.");
  }
});

/** All of the content from its top to the end of this element. @param {string} html @param {string} id */
function upTo(html, id) {
  const page = parse(html);
  const [main, element] = [find("main", page), page.getElementById(id)];
  if (!main || !element) return null;
  const range = new Range();
  range.setStart(main, 0);
  range.setEndAfter(element);
  return range.cloneContents();
}

/** Whether the new page could move or change what the pointer is on. @param {string} html @param {string} newHtml */
export function wouldDisturb(html, newHtml) {
  if (isPressed) return true;
  const id =
    aim?.isConnected &&
    (closest(aim, "#diff") ?? closest(aim, ".item[id]") ?? closest(aim, "[id]"))?.getAttribute("id");
  return Boolean(id) && !upTo(html, String(id))?.isEqualNode(upTo(newHtml, String(id)));
}

/** Makes a change, keeps what has the focus where it is on screen, and notes which buttons moved. @param {() => void} change */
export function steadily(change) {
  const place = (/** @type {Element} */ element) => element.getBoundingClientRect();
  const buttons = new Map(all(BUTTONS).map((button) => [button, place(button)]));
  const focused = closest(document.activeElement, "main :is(textarea, input, button)");
  const top = focused && place(focused).top;
  const itemInFocus = all("main .item").findIndex((item) => item.contains(document.activeElement));
  change();
  if (focused?.isConnected && top !== null && top > 0 && top < innerHeight) scrollBy(0, place(focused).top - top);
  if (itemInFocus >= 0 && document.activeElement === document.body) {
    const items = all("main .item");
    focusOn(items[itemInFocus] ?? items.at(-1) ?? find("main"), { preventScroll: true });
  }
  for (const button of all(BUTTONS)) {
    const [was, is] = [buttons.get(button), place(button)];
    if (!was || Math.hypot(was.x - is.x, was.y - is.y) > 2) movedAt.set(button, performance.now());
  }
}

/** Also for an element that Tab passes over. @param {HTMLElement | null | undefined} element @param {FocusOptions} [options] */
export function focusOn(element, options) {
  if (element && element.tabIndex < 0) element.tabIndex = -1;
  element?.focus(options);
}
