// Shows and saves a change's attachments, and takes new ones.

import { ask } from "./broker.js";
import { all, find, messageOf, on, toast } from "./dom.js";

const IMAGE_TYPES = new Map(
  Object.entries({ png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp", avif: "avif", svg: "svg+xml" }),
);
/** @type {WeakSet<Element>} */
const previewed = new WeakSet();

/** @param {HTMLElement} button @param {string} type */
async function contentOf(button, type) {
  return new Blob([await (await ask(button.dataset.attachment ?? "")).blob()], { type });
}

/** An image runs no script, and a data URL is no part of this site even in a tab of its own. @param {HTMLElement} button */
async function preview(button) {
  const type = IMAGE_TYPES.get(button.textContent.split(".").at(-1)?.toLowerCase() ?? "");
  if (!type || previewed.has(button)) return;
  previewed.add(button);
  const [image, reader] = [new Image(), new FileReader()];
  image.alt = "";
  button.prepend(image);
  reader.addEventListener("load", () => image.setAttribute("src", String(reader.result)));
  await contentOf(button, `image/${type}`).then(
    (content) => reader.readAsDataURL(content),
    () => image.remove(),
  );
}

document.addEventListener("shown", () => all("[data-attachment]").forEach(preview));

on("click", "[data-attachment]", async (button) => {
  try {
    const href = URL.createObjectURL(await contentOf(button, "application/octet-stream"));
    Object.assign(document.createElement("a"), { href, download: button.textContent }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    toast(messageOf(error));
  }
});

/** A browser that is still sending does not read the broker's refusal, so it is foreseen here. @param {HTMLInputElement} input */
function checkLimits(input) {
  const [files, most, mostBytes] = [
    [...(input.files ?? [])],
    Number(input.dataset.most),
    Number(input.dataset.mostBytes),
  ];
  const large = files.find((file) => file.size > mostBytes);
  const tooMany = files.length > most ? `A change has at most ${most} attachments.` : "";
  input.setCustomValidity(large ? `${large.name} is over the limit of ${mostBytes / 2 ** 20} MiB.` : tooMany);
  input.reportValidity();
}

on("change", "input[type=file]", (input) => checkLimits(/** @type {HTMLInputElement} */ (input)));

on("paste", "#adding", (form, event) => {
  const [input, pasted] = [
    /** @type {HTMLInputElement} */ (find("input[type=file]", form)),
    event.clipboardData?.files,
  ];
  if (!pasted?.length) return;
  const both = new DataTransfer();
  for (const file of [...(input.files ?? []), ...pasted]) both.items.add(file);
  input.files = both.files;
  input.dispatchEvent(new Event("input", { bubbles: true }));
  toast(`Attached ${pasted[0].name}.`);
  checkLimits(input);
});
