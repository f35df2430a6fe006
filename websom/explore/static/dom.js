// Typed helpers to query and create DOM elements.

/** Returns the first element that matches `selector`, which must exist. @param {string} selector */
export function getElement(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @param {string} selector @param {ParentNode} root @returns {HTMLElement[]} */
export function findElements(selector, root = document) {
  return [...root.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);
}

/**
 * Returns the event's target or its closest ancestor that matches `selector`.
 * @param {Event} event @param {string} selector
 * @returns {HTMLElement | null}
 */
export function findClosest(event, selector) {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}

/**
 * Creates an element with the plain-text content `text` as the last child of `parent`.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent @param {Tag} tag
 */
export function appendElement(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

/**
 * Checks the button with `value` in the radio group `name`.
 * @param {string} name @param {string} value
 */
export function selectRadio(name, value) {
  for (const radio of findElements(`input[name="${name}"]`)) {
    if (radio instanceof HTMLInputElement) radio.checked = radio.value === value;
  }
}

/** Returns text such as "1 word" or "1,200 words". @param {number} count @param {string} noun */
export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
