// Entry point of the pages that classify, describe and list a selection. They work without it.

import { findClosest, findElements, getElement } from "./dom.js";
import { hideNotice, showNotice } from "./notice.js";
import { toggleTheme } from "./theme.js";

const BUSY_NOTICE_DELAY_MS = 400;

let busyTimerId = 0;

/** Reports a slow navigation, since a job that is not cached can take seconds. */
function scheduleBusyNotice() {
  clearTimeout(busyTimerId);
  busyTimerId = setTimeout(() => showNotice("Working…", null, true), BUSY_NOTICE_DELAY_MS);
}

/** Offers the tags only while they are the field, and never the field as its own input. */
function updateTrainingOptions() {
  const [select] = findElements("#train [name=field]");
  if (!(select instanceof HTMLSelectElement)) return;
  for (const fieldset of findElements("#labels")) {
    fieldset.hidden = select.value !== "_tag";
    fieldset.toggleAttribute("disabled", fieldset.hidden);
  }
  for (const input of findElements("#inputs input")) {
    input.toggleAttribute("disabled", input.getAttribute("value") === select.value);
  }
}

getElement("#theme").addEventListener("click", toggleTheme);
document.addEventListener("submit", scheduleBusyNotice);
document.addEventListener("click", (event) => {
  const link = findClosest(event, "a");
  const isModified = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (link instanceof HTMLAnchorElement && !link.hash && !isModified) scheduleBusyNotice();
});
document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.name === "threshold") {
    target.form?.requestSubmit();
  }
  updateTrainingOptions();
});
// The back button can restore this page with its notice and its form controls.
addEventListener("pageshow", () => {
  clearTimeout(busyTimerId);
  hideNotice();
  updateTrainingOptions();
});
