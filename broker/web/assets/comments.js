// Comments on lines. A draft is kept in this browser from its first letter, with the commit and the lines that it is about.

import { act, newCall } from "./broker.js";
import { all, closest, copyOf, find, make, on, the } from "./dom.js";
import { morph, remove } from "./morph.js";
import { showTimes } from "./times.js";

/**
 * @typedef {object} Draft
 * @property {string} id
 * @property {string} subject A change or a proposal.
 * @property {string} commit
 * @property {string} file As a URL spells it.
 * @property {number} first 0 for the whole file.
 * @property {number} last
 * @property {string} quote
 * @property {string} text
 * @property {string} call Names the sending of this very text.
 */

/** @param {Draft} draft */
const save = (draft) => localStorage.setItem(draft.id, JSON.stringify(draft));
/** @param {string} id @returns {Draft | null} */
const draftNamed = (id) => JSON.parse(localStorage.getItem(id) ?? "null");
/** The one that Shift extends. */
let lastOpened = "";

/** Oldest first. @param {string | undefined} subject */
function draftsOf(subject) {
  const ids = Object.keys(localStorage).filter((key) => key.startsWith(`draft-${subject}-`));
  return ids.sort().flatMap((id) => draftNamed(id) ?? []);
}

/** @param {string | undefined} subject */
export const written = (subject) => draftsOf(subject).filter((draft) => draft.text.trim());

/** @param {Draft} draft */
function placeOf({ file, first, last }) {
  const lines = first === last ? `, line ${first}` : `, lines ${first} to ${last}`;
  return decodeURIComponent(file) + (first ? lines : "");
}

/** For a draft that cannot be sent as a comment on its lines. @param {Draft} draft */
function asText(draft) {
  return `${draft.text.trim()}\n\nOn ${placeOf(draft)}:\n${draft.quote.replaceAll(/^/gm, "> ")}`;
}

/**
 * What a review sends, each with the drafts that it stands for.
 * @param {HTMLFormElement} form @param {FormData} fields @param {string} call
 */
function commentsOf(form, fields, call) {
  const [drafts, text] = [written(form.dataset.subject), String(fields.get("text"))];
  const general = { call, text, commit: String(fields.get("commit")), file: "", first: 0, last: 0 };
  // On a change that has merged, each comment would become a follow-up of its own.
  if ("asOne" in form.dataset && drafts.length > 0) {
    return [{ ...general, text: [text, ...drafts.map(asText)].join("\n\n").trim(), drafts }];
  }
  const comments = drafts.map((draft) => {
    const hasLines = draft.commit === general.commit || !("latestOnly" in form.dataset);
    return { ...(hasLines ? draft : { ...general, call: draft.call, text: asText(draft) }), drafts: [draft] };
  });
  return text.trim() ? [...comments, { ...general, drafts: [] }] : comments;
}

/**
 * Each draft is deleted once it has arrived, so a failure half-way loses none.
 * @param {HTMLFormElement} form @param {string} action @param {FormData} fields @param {string} call
 */
export async function sendReview(form, action, fields, call) {
  const [comments, shown] = [commentsOf(form, fields, call), { ...find("#diff")?.dataset }];
  let outcome;
  for (const comment of comments) {
    const { text, commit, first, last } = comment;
    const values = {
      text,
      commit,
      shown_base: shown.base,
      shown_commit: shown.commit,
      file: decodeURIComponent(comment.file),
      first,
      last,
      more_follow: comment !== comments.at(-1),
    };
    const given = Object.entries(values).filter(([, value]) => value);
    outcome = await act(action, new URLSearchParams(given.map(([name, value]) => [name, String(value)])), comment.call);
    for (const { id, call } of comment.drafts) if (draftNamed(id)?.call === call) localStorage.removeItem(id);
    placeNotes();
  }
  if (!outcome) throw new Error("Write a comment first: here, or by clicking a line's number.");
  return outcome;
}

/** The row of a line. `side` is n for the new file, and o for the old. @param {HTMLElement} file @param {string} side @param {number} line */
function rowOf(file, side, line) {
  const passages = all(".passage > button", file);
  const button =
    passages.findLast((button) => Number(button.textContent) <= line) ?? find(`button[value="${side}${line}"]`, file);
  return closest(button, ".row");
}

/** Where a note goes: beneath its line, or else at the top of its file, or else above all files. @param {string} path @param {string} side @param {number} line */
function slotFor(path, side, line) {
  const file = find(`#diff .file[${side === "o" ? "data-old-file" : "data-file"}="${CSS.escape(path)}"]`);
  if (!file) return the("#loose-notes");
  const above = (line > 0 && rowOf(file, side, line)) || the("header", file);
  if (!above.nextElementSibling?.matches(".notes")) above.after(make("div", "notes"));
  return /** @type {Element} */ (above.nextElementSibling);
}

/** @param {Element} note @param {string} path @param {string | undefined} commit @param {number} line @param {number} lineNow */
function place(note, path, commit, line, lineNow) {
  const shown = the("#diff").dataset;
  const slot =
    commit === shown.base ? slotFor(path, "o", line) : slotFor(path, "n", commit === shown.commit ? line : lineNow);
  if (note.parentElement === slot) return;
  const focused = closest(document.activeElement, "textarea");
  slot.append(note);
  if (focused && note.contains(focused)) focused.focus({ preventScroll: true });
}

/** Puts sent comments and drafts into the diff. */
export function placeNotes() {
  const drafts = draftsOf(find("#diff")?.dataset.subject);
  const [count, pending] = [find("#draft-count"), drafts.filter((draft) => draft.text.trim()).length];
  if (count) Object.assign(count, { textContent: String(pending), hidden: pending === 0 });
  const sources = /** @type {HTMLTemplateElement | null} */ (find("template#notes"));
  if (!sources || !find("#loose-notes")) return;
  const stale = new Set(all("#diff .note"));
  for (const fresh of all(".note", document.importNode(sources.content, true))) {
    showTimes(fresh);
    const { file = "", commit, line, lineNow } = fresh.dataset;
    const note = document.getElementById(fresh.id) ?? fresh;
    if (note !== fresh) morph(note, fresh);
    place(note, file, commit, Number(line), Number(lineNow));
    stale.delete(note);
  }
  for (const draft of drafts) {
    const note = document.getElementById(draft.id) ?? Object.assign(copyOf("draft"), { id: draft.id });
    const [field, { first, last }] = [/** @type {HTMLTextAreaElement} */ (the("textarea", note)), draft];
    if (field.value !== draft.text) field.value = draft.text;
    const isEarlier = ![the("#diff").dataset.commit, the("#diff").dataset.base].includes(draft.commit);
    the("[data-place]", note).textContent = placeOf(draft) + (isEarlier ? ", as it was in an earlier commit" : "");
    the(".quote", note).textContent = draft.quote;
    the(".quote", note).classList.toggle("differs", first !== last);
    place(note, draft.file, draft.commit, last, 0);
    stale.delete(note);
  }
  for (const note of stale) note.matches(".draft") ? note.remove() : remove(note);
  document.dispatchEvent(new Event("notes-placed"));
}

/** @param {HTMLElement} file @param {string} side @param {number} first @param {number} last */
function quoteOf(file, side, first, last) {
  const isWithin = (/** @type {HTMLElement} */ button) =>
    Number(button.textContent) >= first && Number(button.textContent) <= last;
  const buttons = all(`.row button[value^="${side}"]`, file).filter(isWithin);
  return buttons
    .map((button) => button.parentElement?.lastElementChild?.textContent)
    .join("\n")
    .slice(0, 2000);
}

on("click", "#diff .file > header > button[value], #diff .row button", (button, event) => {
  const [file, subject] = [closest(button, ".file"), find("#review")?.dataset.subject];
  if (!file || !subject) return;
  const side = button.getAttribute("value")?.[0] === "o" ? "o" : "n";
  const path = (side === "o" ? file.dataset.oldFile : file.dataset.file) ?? "";
  const commit = the("#diff").dataset[side === "o" ? "base" : "commit"] ?? "";
  const first = Number(button.textContent);
  const last = Number(button.dataset.last ?? first);
  const near = draftsOf(subject).filter((draft) => draft.file === path && draft.commit === commit);
  // A touch screen has no Shift, so there a second tap extends a draft that is still empty.
  const extend = (/** @type {Draft} */ draft) => event.shiftKey || (event.pointerType === "touch" && !draft.text);
  const extended = near.find((draft) => extend(draft) && first && draft.first && draft.id === lastOpened);
  const fresh = {
    id: `draft-${subject}-${newCall()}`,
    subject,
    commit,
    file: path,
    first,
    last,
    quote: "",
    text: "",
    call: "",
  };
  const draft = extended ?? near.find((draft) => draft.last === last) ?? fresh;
  if (extended) Object.assign(draft, { first: Math.min(draft.first, first), last: Math.max(draft.last, last) });
  save({ ...draft, quote: quoteOf(file, side, draft.first, draft.last), call: newCall() });
  lastOpened = draft.id;
  placeNotes();
  the("textarea", /** @type {HTMLElement} */ (document.getElementById(draft.id))).focus();
});

on("input", ".draft textarea", (field) => {
  const draft = draftNamed(closest(field, ".draft")?.id ?? "");
  const text = /** @type {HTMLTextAreaElement} */ (field).value;
  if (!draft) return;
  save({ ...draft, text, call: newCall() });
  if (!draft.text.trim() || !text.trim()) placeNotes();
});

on("click", ".draft button", (button) => {
  const note = closest(button, ".draft");
  const numbers = all("button[value]", note?.parentElement?.previousElementSibling ?? make("p", ""));
  if (note && ("delete" in button.dataset || !draftNamed(note.id)?.text.trim())) localStorage.removeItem(note.id);
  numbers.at(-1)?.focus({ preventScroll: true });
  placeNotes();
});

document.addEventListener("shown", placeNotes);
window.addEventListener("storage", (event) => event.key?.startsWith("draft-") && placeNotes());
