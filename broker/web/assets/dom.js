// Small tools for the page's own elements.

// The only way from text to markup. It is given nothing but what the broker has rendered.
const policy = window.trustedTypes?.createPolicy("crewline", { createHTML: (html) => html });

/** @param {string} html */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = policy?.createHTML(html) ?? html;
  return template.content;
}

/** @param {string} selector @param {ParentNode} [root] */
export function find(selector, root = document) {
  return /** @type {HTMLElement | null} */ (root.querySelector(selector));
}

/** For an element that must be there. @param {string} selector @param {ParentNode} [root] */
export function the(selector, root = document) {
  const element = find(selector, root);
  if (!element) throw new Error(`The page has no ${selector}.`);
  return element;
}

/** @param {string} selector @param {ParentNode} [root] */
export function all(selector, root = document) {
  return /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);
}

/** @param {EventTarget | null} target @param {string} selector */
export function closest(target, selector) {
  return /** @type {HTMLElement | null} */ (target instanceof Element ? target.closest(selector) : null);
}

/**
 * Listens on the document, so that it also hears elements that come later.
 * @template {keyof DocumentEventMap} Type
 * @param {Type} type @param {string} selector
 * @param {(element: HTMLElement, event: DocumentEventMap[Type]) => unknown} handle
 */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = closest(event.target, selector);
    if (element) handle(element, event);
  });
}

/** @param {string} tag @param {string} className @param {string} [text] */
export function make(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** A copy of one of the shell's templates, which may say why. @param {string} id @param {string} [why] */
export function copyOf(id, why = "") {
  const template = /** @type {HTMLTemplateElement} */ (the(`template#${id}`));
  const copy = the("*", document.importNode(template.content, true));
  find("[data-why]", copy)?.append(why);
  return copy;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} text */
export function toast(text) {
  const note = make("p", "", text);
  the("#toasts").replaceChildren(note);
  setTimeout(() => note.remove(), 3000 + 50 * text.length);
}

/** @param {string} text @param {string} yes @returns {Promise<boolean>} */
export function confirmed(text, yes) {
  const dialog = /** @type {HTMLDialogElement} */ (the("#question"));
  the("#question-text").textContent = text;
  the("#question-yes").textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
