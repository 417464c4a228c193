// Keeps all of the form for a new change until it is sent. Each tab has its own, since each may hold another idea.

import { all, find, on, the } from "./dom.js";

/** @type {WeakSet<Element>} */
const restored = new WeakSet();

/** @param {Element} form */
const keyOf = (form) => `adding-${form.getAttribute("action")}`;

/** A file is kept by its name alone. @param {HTMLElement} form */
function save(form) {
  const fields = [...new FormData(/** @type {HTMLFormElement} */ (form))];
  const texts = fields.map(([name, value]) => [name, value instanceof File ? value.name : value]);
  sessionStorage.setItem(keyOf(form), String(new URLSearchParams(texts)));
}

document.addEventListener("shown", () => {
  const form = find("#adding");
  if (!form || restored.has(form)) return;
  restored.add(form);
  form.addEventListener("sent", () => sessionStorage.removeItem(keyOf(form)));
  const kept = new URLSearchParams(sessionStorage.getItem(keyOf(form)) ?? "");
  for (const field of /** @type {HTMLInputElement[]} */ (all("[name]:not([type=file])", form))) {
    if (field.type === "checkbox") field.checked = kept.has(field.name, field.value);
    else field.value = kept.get(field.name) ?? field.value;
  }
  const files = kept.getAll("attachments").join(", ");
  the("#attach-again").textContent = files && `A page cannot keep files. Attach these again: ${files}`;
});

on("input", "#adding", save);
on("input", "#adding [type=file]", () => the("#attach-again").replaceChildren());
