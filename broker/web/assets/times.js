// Shows each time by the reader's own clock.

import { all } from "./dom.js";

const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const dated = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

/** @param {Date} time */
function inWords(time) {
  const minutes = Math.round((time.getTime() - Date.now()) / 60_000);
  if (minutes === 0) return "just now";
  if (Math.abs(minutes) < 60) return relative.format(minutes, "minute");
  return Math.abs(minutes) < 12 * 60 ? relative.format(Math.round(minutes / 60), "hour") : dated.format(time);
}

/** @param {ParentNode} root */
export function showTimes(root) {
  for (const element of all("time", root)) {
    const time = new Date(element.getAttribute("datetime") ?? "");
    const words = inWords(time);
    element.title ||= time.toString();
    if (element.textContent !== words) element.textContent = words;
  }
}

setInterval(() => showTimes(document), 60_000);
