// Sends forms.

import { act, newCall, SignedOut } from "./broker.js";
import { sendReview, written } from "./comments.js";
import { confirmed, find, make, messageOf, on, toast } from "./dom.js";
import { clear } from "./typed.js";
import { fail, go, load } from "./view.js";

/** Each form's last attempt. If it is sent again as it was, it has the same name. @type {WeakMap<Element, {content: string, call: string}>} */
const attempts = new WeakMap();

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

  const content = `${action} ${asQuery(fields)} ${written(form.dataset.subject).map((draft) => draft.call)}`;
  const last = attempts.get(form);
  const call = last?.content === content ? last.call : newCall();
  attempts.set(form, { content, call });
  form.ariaBusy = "true";
  find(".error[data-own]", form)?.remove();
  try {
    const subject = form.dataset.subject;
    const body = form.enctype === "multipart/form-data" ? fields : asQuery(fields);
    const { said, next } = await (subject && !ownAction
      ? sendReview(form, action, fields, call)
      : act(action, body, call));
    attempts.delete(form);
    if (takesText(button)) clear(form, fields);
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

/** A button with an action of its own ignores the form's text, unless it says otherwise. @param {HTMLElement | null} button */
const takesText = (button) => !button?.hasAttribute("formaction") || "takesText" in button.dataset;

/** Asks first if the button would leave text behind, or cannot be undone. @param {HTMLFormElement} form @param {HTMLElement | null} button */
function isMeant(form, button) {
  if (!button) return true;
  const hasText = !takesText(button) && String(new FormData(form).get("text") ?? "").trim();
  const left = (button.hasAttribute("formaction") ? written(form.dataset.subject).length : 0) + (hasText ? 1 : 0);
  const warning = left ? `You have not sent ${left === 1 ? "what you typed" : `${left} comments`}. ` : "";
  const question = button.dataset.confirm ?? (warning && `${button.textContent} all the same?`);
  return !question || confirmed(warning + question, button.textContent);
}
