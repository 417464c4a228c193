// Keeps what is typed into a form until it has been sent, and shows it even when that form is gone.

import { all, closest, copyOf, find, on, the } from "./dom.js";

const FIELDS = "form:not(#adding) textarea[id]";
const PREFIX = "field:";

/** @param {ParentNode} root */
const fieldsIn = (root) => /** @type {HTMLTextAreaElement[]} */ (all(FIELDS, root));
/** @param {string} id @returns {{text: string, path: string} | null} */
const keptFor = (id) => JSON.parse(localStorage.getItem(PREFIX + id) ?? "null");

function restore() {
  for (const field of fieldsIn(document)) {
    const kept = keptFor(field.id)?.text ?? "";
    if (field.value !== kept && !(field.value && field === document.activeElement)) field.value = kept;
  }
  showLeftOver();
}

function showLeftOver() {
  // A thread's field is put on the page only once its diff has come.
  const later = /** @type {HTMLTemplateElement | null} */ (find("template#notes"))?.content;
  const isLeftOver = (/** @type {string} */ id) =>
    keptFor(id)?.path === location.pathname && !document.getElementById(id) && !later?.getElementById(id);
  for (const box of all(".left-over")) if (!isLeftOver(box.dataset.field ?? "")) box.remove();
  const ids = Object.keys(localStorage).flatMap((key) => (key.startsWith(PREFIX) ? key.slice(PREFIX.length) : []));
  for (const id of ids.filter((id) => isLeftOver(id) && !find(`.left-over[data-field="${CSS.escape(id)}"]`))) {
    const box = copyOf("left-over", keptFor(id)?.text);
    box.dataset.field = id;
    the("main").prepend(box);
  }
}

/** What was typed since the form was sent stays. @param {HTMLFormElement} form @param {FormData} sent */
export function clear(form, sent) {
  for (const field of fieldsIn(form).filter((field) => field.value === sent.get(field.name))) {
    field.value = "";
    localStorage.removeItem(PREFIX + field.id);
  }
  const numbers = /** @type {HTMLInputElement[]} */ (all("input[type=number]", form));
  for (const field of numbers) field.value = field.defaultValue;
  if (new FormData(form).get("text") === sent.get("text")) form.dispatchEvent(new Event("sent"));
}

document.addEventListener("shown", restore);
document.addEventListener("notes-placed", restore);
window.addEventListener("storage", (event) => event.key?.startsWith(PREFIX) && restore());
on("input", FIELDS, (field) => {
  const text = /** @type {HTMLTextAreaElement} */ (field).value;
  if (text) localStorage.setItem(PREFIX + field.id, JSON.stringify({ text, path: location.pathname }));
  else localStorage.removeItem(PREFIX + field.id);
});
on("click", ".left-over button", (button) => {
  localStorage.removeItem(PREFIX + closest(button, ".left-over")?.dataset.field);
  showLeftOver();
});
