// Sends forms, and keeps what is typed into them until it has been sent.

import { act, newCall, SignedOut } from "./broker.js";
import { sendReview, unsent } from "./comments.js";
import { all, confirmed, find, make, messageOf, on, toast } from "./dom.js";
import { fail, go, load } from "./view.js";

/** Each form's last attempt. If it is sent again as it was, it has the same name. @type {WeakMap<Element, {content: string, call: string}>} */
const attempts = new WeakMap();

/** @param {ParentNode} root */
const fieldsIn = (root) => /** @type {HTMLTextAreaElement[]} */ (all("form textarea[id]", root));
/** @param {Element} field */
const keyOf = (field) => `field:${field.id}`;

function restoreFields() {
  for (const field of fieldsIn(document)) {
    const kept = localStorage.getItem(keyOf(field)) ?? "";
    if (field.value !== kept && !(field.value && field === document.activeElement)) field.value = kept;
  }
}

document.addEventListener("shown", restoreFields);
document.addEventListener("notes-placed", restoreFields);
window.addEventListener("storage", (event) => event.key?.startsWith("field:") && restoreFields());
on("input", "form textarea[id]", (field) => {
  const { value } = /** @type {HTMLTextAreaElement} */ (field);
  if (value) localStorage.setItem(keyOf(field), value);
  else localStorage.removeItem(keyOf(field));
});

/** @param {FormData} fields */
const asQuery = (fields) => new URLSearchParams([...fields].map(([name, value]) => [name, String(value)]));

on("submit", "main form", async (element, event) => {
  event.preventDefault();
  const [form, button] = [/** @type {HTMLFormElement} */ (element), event.submitter];
  const ownAction = button?.getAttribute("formaction");
  // Read now: an update may come while a question is open, and the action is for what was on screen.
  const [action, fields] = [ownAction ?? form.getAttribute("action") ?? "", new FormData(form, button)];
  if (form.getAttribute("method") === "get") return go(`${action}?${asQuery(fields)}`, true);
  if (form.ariaBusy || !(await isMeant(form, button))) return;

  const content = `${action} ${asQuery(fields)}`;
  const last = attempts.get(form);
  const call = last?.content === content ? last.call : newCall();
  attempts.set(form, { content, call });
  form.ariaBusy = "true";
  find("[data-own]", form)?.remove();
  try {
    const subject = form.dataset.subject;
    const body = form.enctype === "multipart/form-data" ? fields : asQuery(fields);
    const { said, next } = await (subject && !ownAction
      ? sendReview(subject, action, fields, call)
      : act(action, body, call));
    attempts.delete(form);
    if (!subject || !ownAction || button?.id === "reject") clear(form, fields);
    if (button && "signsOut" in button.dataset) localStorage.clear();
    toast(said);
    await (next ? go(next) : load({ afterAction: true }));
  } catch (error) {
    if (error instanceof SignedOut) return fail(error, false);
    const problem = make("p", "error", messageOf(error));
    Object.assign(problem, { role: "alert" }).dataset.own = "";
    if (!form.isConnected) return toast(messageOf(error));
    form.append(problem);
    problem.scrollIntoView({ block: "nearest" });
  } finally {
    form.ariaBusy = null;
  }
});

/** @param {HTMLFormElement} form @param {HTMLElement | null} button */
function isMeant(form, button) {
  const left = button && "approves" in button.dataset ? unsent(form) : 0;
  const comments = left === 1 ? "a comment" : `${left} comments`;
  const question = left ? `You have not sent ${comments}. Approve all the same?` : button?.dataset.confirm;
  return !question || confirmed(question, button?.textContent ?? "Yes");
}

/** What was typed since the form was sent stays. @param {HTMLFormElement} form @param {FormData} sent */
function clear(form, sent) {
  for (const field of fieldsIn(form).filter((field) => field.value === sent.get(field.name))) {
    field.value = "";
    localStorage.removeItem(keyOf(field));
  }
  for (const field of all("input[type=number]", form))
    /** @type {HTMLInputElement} */ (field).value = field.getAttribute("value") ?? "";
}
