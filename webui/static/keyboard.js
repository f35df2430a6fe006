// Page-wide keyboard shortcuts. The keys of a focused map are in gestures.js.

import { findClosest, findElements, getElement } from "./dom.js";
import { closeDropdown } from "./dropdown.js";
import { toggleTag, undoChange } from "./editing.js";

const PAGE_SCROLL_FRACTION = 0.75; // of the reading pane, whose toolbar covers its top

/** @param {HTMLTextAreaElement} queryInput @param {() => void} onEscape */
export function addKeyboardShortcuts(queryInput, onEscape) {
  document.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.isComposing) return;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const isTyping = findClosest(event, "input:not([type=radio]), textarea, select");
    if (event.key === "/" && !isTyping) {
      queryInput.select();
      queryInput.focus();
    } else if (event.key === "Escape") {
      onEscape();
    } else if (event.key === "Enter" && event.target === queryInput && !event.shiftKey) {
      queryInput.form?.requestSubmit();
    } else if (event.key === "Enter" && findClosest(event, "#tag-name")) {
      closeDropdown();
    } else if (event.key === " " && findClosest(event, "a:is([role=checkbox], [role=button])")) {
      findClosest(event, "a")?.click();
    } else if (
      !moveHitFocus(event, queryInput) &&
      (isTyping || !(handleReaderKey(event) || handleTagKey(event)))
    ) {
      return;
    }
    event.preventDefault();
  });
}

/**
 * Scrolls the reading pane while the focus is in the hit list, and moves the focus between them.
 * @param {KeyboardEvent} event
 * @returns {boolean} Whether the key was handled.
 */
function handleReaderKey(event) {
  const reader = getElement("#reader");
  if (reader.hidden || findClosest(event, ".map-pane, input")) return false;
  if (findClosest(event, "#reader")) {
    const [title] = findElements("#results:not([hidden]) .hit[aria-current=true] .title");
    if (event.key !== "ArrowLeft" || !title) return false;
    title.focus();
    return true;
  }
  const isSpace = event.key === " " && !findClosest(event, "button, summary");
  const spaceStep = event.shiftKey ? -1 : 1;
  const step = isSpace ? spaceStep : { PageDown: 1, PageUp: -1 }[event.key];
  if (step) reader.scrollTop += step * reader.clientHeight * PAGE_SCROLL_FRACTION;
  else if (event.key === "ArrowRight") reader.focus();
  else return false;
  return true;
}

/**
 * Tags the focused or open document (t), the listed hits (p) or the selection (a), or undoes (u).
 * @param {KeyboardEvent} event
 * @returns {boolean} Whether the key was handled.
 */
function handleTagKey(event) {
  if (event.repeat || !findElements("#tag-form").length) return false;
  const [article] = findElements("#reader:not([hidden]) article");
  const id = (article ?? findClosest(event, ".hit"))?.dataset.id;
  const selector = { p: "#tag-hits", a: "#tag-selection:has(kbd)" }[event.key];
  // A panel that is being reloaded shows another selection than the URL's.
  const isSettled = !findElements("#selection[aria-busy], #results[aria-busy]").length;
  if (event.key === "t" && id !== undefined) toggleTag(id);
  else if (event.key === "u") undoChange();
  else if (selector && isSettled) findElements(selector)[0]?.click();
  else return false;
  return true;
}

/**
 * Moves the focus through the hits on ArrowDown and ArrowUp. An open reading pane follows it.
 * @param {KeyboardEvent} event @param {HTMLTextAreaElement} queryInput
 * @returns {boolean} Whether the key was handled.
 */
function moveHitFocus(event, queryInput) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const titles = findElements("#results:not([hidden]) .hit .title");
  if (!step || event.shiftKey || !titles.length) return false;
  const isInQuery = event.target === queryInput;
  const isNativeKey = isInQuery
    ? step < 0 || queryInput.selectionEnd < queryInput.value.length
    : findClosest(event, "input, select, #reader");
  if (isNativeKey) return false;

  const openHit = isInQuery ? null : findElements(".hit[aria-current=true]")[0];
  const currentHit = findClosest(event, ".hit") ?? openHit;
  const index = currentHit ? findElements(".hit").indexOf(currentHit) + step : 0;
  if (index < 0) {
    queryInput.focus();
  } else if (index === titles.length) {
    findElements("#more-hits")[0]?.focus();
  } else {
    titles[index].focus({ preventScroll: true });
    titles[index].parentElement?.scrollIntoView({ block: "nearest" });
    if (!getElement("#reader").hidden) titles[index].click();
  }
  return true;
}
