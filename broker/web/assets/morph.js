// Makes what is on screen like a fresh copy, and touches nothing that is the same. So focus, typed text, open
// details and scroll positions all stay. Elements are paired by id, and the rest in order.

import { all, find, make, toast } from "./dom.js";

/** @param {Node} old @param {Node} fresh */
export function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (old.hasAttribute("data-keep")) {
    if (old.getAttribute("data-keep") !== fresh.getAttribute("data-keep")) old.replaceWith(fresh);
  } else if (old instanceof HTMLTemplateElement) {
    old.replaceWith(fresh);
  } else {
    morphAttributes(old, fresh);
    if (!(old instanceof HTMLTextAreaElement)) morphChildren(old, fresh);
  }
}

/** @param {Element} old @param {Element} fresh */
function morphAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    // The owner and the script set these.
    if (["open", "style", "tabindex", "aria-busy"].includes(name)) continue;
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
}

/** @param {Node} node */
const idOf = (node) => (node instanceof Element && node.getAttribute("id")) || "";
/** What the script has added. @param {Node} node */
const isOwn = (node) => node instanceof Element && node.hasAttribute("data-own");

/** @param {Element} old @param {Element} fresh */
function morphChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const wantedIds = new Set(wanted.map(idOf).filter(Boolean));
  const before = [...old.childNodes].filter((node) => !isOwn(node));
  const places = new Map(before.map((node, place) => [idOf(node), place]));
  const unused = new Set(before);
  let next = 0;
  for (const node of wanted) {
    let place = places.get(idOf(node)) ?? -1;
    if (!idOf(node)) {
      place = -1;
      for (let at = next; at < before.length && place < 0 && !wantedIds.has(idOf(before[at])); at++) {
        if (!idOf(before[at]) && before[at].nodeName === node.nodeName) place = at;
      }
    }
    const match = before[place];
    if (match?.nodeName !== node.nodeName || !unused.delete(match)) {
      old.insertBefore(node, before[next] ?? null);
      continue;
    }
    if (place < next) old.insertBefore(match, before[next] ?? null);
    else next = place + 1;
    morph(match, node);
  }
  for (const node of unused) remove(node);
}

/** Text that is being sent does not count. @param {Element} element */
function holdsTyping(element) {
  const fields = [element, ...all("textarea", element)].filter((field) => !field.closest("[aria-busy]"));
  return fields.some((field) => field instanceof HTMLTextAreaElement && field.value);
}

/** What the owner is typing stays, though its subject is gone. @param {ChildNode} node */
export function remove(node) {
  if (!(node instanceof Element)) return node.remove();
  // An item that goes right after its action was refused would look as if the action had worked.
  const refusal = find(".error[data-own]", node);
  if (refusal) toast(refusal.textContent);
  if (!holdsTyping(node)) return node.remove();
  for (const item of all(".item", node)) if (!holdsTyping(item)) item.remove();
  for (const buttons of all(".buttons", node)) {
    buttons.replaceWith(make("p", "error", "This no longer waits for you. Your text stays until you clear it."));
  }
}
