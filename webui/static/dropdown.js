// Menus: <details class="dropdown"> elements, which close on a click elsewhere.

import { findClosest, findElements } from "./dom.js";

/** @returns {boolean} Whether a menu was open. */
export function closeDropdown() {
  const dropdowns = findElements(".dropdown[open], #rename[open]");
  for (const dropdown of dropdowns) {
    if (dropdown.contains(document.activeElement)) findElements("summary", dropdown)[0].focus();
    dropdown.removeAttribute("open");
  }
  return dropdowns.length > 0;
}

export function addDropdownListeners() {
  document.addEventListener("pointerdown", (event) => {
    if (!findClosest(event, ".dropdown, #rename")) closeDropdown();
  });
  document.addEventListener("click", (event) => {
    if (findClosest(event, ".menu a")) closeDropdown();
    const details = findClosest(event, "summary")?.closest("#rename, #document-tag-menu");
    // The element opens after this event, and only then can its input take the focus.
    const input = details?.querySelector("input:not([type=hidden])");
    if (input instanceof HTMLInputElement) setTimeout(() => input.select());
  });
}
