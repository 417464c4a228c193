// Light, dark, or as the system says.

import { closest, on } from "./dom.js";

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

applyTheme();
window.addEventListener("storage", applyTheme);
on("click", "[data-theme]", (button) => {
  localStorage.setItem("theme", button.dataset.theme ?? "");
  closest(button, "details")?.removeAttribute("open");
  applyTheme();
});
