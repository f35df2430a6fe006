// The one-line message at the bottom of the page, with an optional action.

import { appendElement, getElement } from "./dom.js";

const NOTICE_DURATION_MS = 8000;

let timerId = 0;

/**
 * Replaces the current notice.
 * @param {string} message
 * @param {{label: string, run: () => void} | null} action
 * @param {boolean} isPersistent Whether it stays until `hideNotice`.
 */
export function showNotice(message, action = null, isPersistent = false) {
  const notice = getElement("#notice");
  notice.replaceChildren();
  appendElement(notice, "span", message).dir = "auto";
  if (action) appendElement(notice, "button", action.label).onclick = action.run;
  notice.hidden = false;
  clearTimeout(timerId);
  if (!isPersistent) timerId = setTimeout(hideNotice, NOTICE_DURATION_MS);
}

export function hideNotice() {
  getElement("#notice").hidden = true;
}
