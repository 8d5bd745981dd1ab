// Search and filters for the findings, and buttons that copy their commands.

import { byId, grouped, html } from "./dom.js";

const COPIED_MS = 1500;

export function addFilters() {
  const form = document.getElementById("filters");
  if (!(form instanceof HTMLFormElement)) return;
  const search = byId("search", HTMLInputElement);
  const selects = [...form.querySelectorAll("select")];
  const findings = [...document.querySelectorAll("article.finding")].map((element) => ({
    element: /** @type {HTMLElement} */ (element),
    text: element.textContent.toLowerCase(),
  }));
  const apply = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const { element, text } of findings) {
      const isSelected = selects.every(({ id, value }) => value === "" || element.dataset[id] === value);
      element.hidden = !isSelected || !words.every((word) => text.includes(word));
    }
    const shown = findings.filter(({ element }) => !element.hidden).length;
    byId("matches", HTMLElement).textContent = `${grouped(shown)} of ${grouped(findings.length)} shown.`;
  };
  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  apply();
}

export function clearFilters() {
  const form = byId("filters", HTMLFormElement);
  form.reset();
  form.dispatchEvent(new Event("input"));
}

export function addCopyButtons() {
  for (const code of document.querySelectorAll(".fix code")) {
    // A single word is the name of a file or a command.
    if (!code.textContent.includes(" ")) continue;
    const button = html("button", { type: "button", class: "copy", "aria-label": "Copy the command" }, "Copy");
    button.addEventListener("click", () => copy(code, button));
    code.after(button);
  }
}

/**
 * A ticket system's preview may deny the clipboard. The command is then left selected.
 * @param {Element} code
 * @param {HTMLElement} button
 */
async function copy(code, button) {
  getSelection()?.selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  byId("announcement", HTMLElement).textContent = button.textContent;
  setTimeout(() => button.replaceChildren("Copy"), COPIED_MS);
}
