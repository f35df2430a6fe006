// A panel whose HTML is a server-rendered fragment: a function of some URL parameters and of the
// version of the index. It is reloaded when either changes.

import { findElements } from "./dom.js";
import { getVersion, sendRequest } from "./http.js";
import { hasChanged, pickParameters, SEARCH_PARAMETERS } from "./url_state.js";

const CONTROLS = "a, button, summary, select, input:not([type=hidden]), svg[tabindex]";

export class Panel {
  /** @type {Promise<unknown>} */
  #updateQueue = Promise.resolve();
  /** @type {{parameters: URLSearchParams, version: string} | null} What the content shows. */
  #loaded = null;
  #html = "";

  /**
   * @param {HTMLElement} element Its id names the fragment: /part/<id>.
   * @param {string[]} parameterNames The URL parameters that the fragment depends on.
   */
  constructor(element, parameterNames) {
    this.element = element;
    this.parameterNames = parameterNames;
    if (!element.hidden) {
      this.#loaded = { parameters: pickParameters(parameterNames), version: getVersion() };
    }
  }

  /** Whether the content is that of the current URL. */
  get matchesUrl() {
    return String(this.#loaded?.parameters) === String(pickParameters(this.parameterNames));
  }

  /**
   * Resolves when the content matches the URL and the version. Updates are serialized, so that fast
   * typing has at most one request in flight. After a failure the old content stays, dimmed.
   */
  updateContent() {
    const update = this.#updateQueue.then(() => this.#reloadIfStale());
    this.#updateQueue = update.catch(() => {});
    return update;
  }

  /** Makes the next update replace the content, even with unchanged parameters. */
  invalidateContent() {
    this.#loaded = null;
  }

  /**
   * Preserves the expanded elements and the keyboard focus.
   * @param {string} html
   * @param {boolean} isRefresh Whether only the version has changed. Typed text is then preserved.
   */
  replaceContent(html, isRefresh) {
    const { element } = this;
    const findControls = () => [...element.querySelectorAll(CONTROLS)];
    const focused = document.activeElement;
    const hadFocus = focused !== element && element.contains(focused);
    const focusKey = focused && getControlKey(focused);
    const openSelector = isRefresh ? "details[open]" : "details[open]:is([data-field], #tag-menu)";
    const openKeys = findElements(openSelector, element).map(getControlKey);
    const editedInputs = [...element.querySelectorAll("input")].filter(
      (input) => isRefresh && input.value !== input.defaultValue,
    );
    const typedValues = new Map(editedInputs.map((input) => [getControlKey(input), input.value]));
    const hitCount = findElements(".hit", element).length;
    element.innerHTML = html;
    for (const details of element.querySelectorAll("details")) {
      if (openKeys.includes(getControlKey(details))) details.open = true;
    }
    for (const input of typedValues.size ? element.querySelectorAll("input") : []) {
      input.value = typedValues.get(getControlKey(input)) ?? input.value;
    }
    if (!hadFocus) return;
    const target =
      focused?.id === "more-hits"
        ? findElements(".hit .title", element)[hitCount]
        : findControls().find((control) => getControlKey(control) === focusKey);
    /** @type {HTMLElement} */ (target ?? element).focus({ preventScroll: true });
  }

  async #reloadIfStale() {
    const { element } = this;
    const parameters = pickParameters(this.parameterNames);
    const isRefresh = this.matchesUrl;
    if (!isRefresh || this.#loaded?.version !== getVersion()) {
      if (!isRefresh) element.ariaBusy = "true";
      const { text, version } = await sendRequest(`part/${element.id}`, parameters);
      const previous = this.#loaded?.parameters;
      if (!isRefresh || text !== this.#html) this.replaceContent(text, isRefresh);
      // "Show more" and unfolding keep the scroll position.
      const isNewSearch = !previous || hasChanged(SEARCH_PARAMETERS, previous, parameters);
      if (isNewSearch && element.id === "results") element.scrollTop = 0;
      this.#loaded = { parameters, version };
      this.#html = text;
    }
    element.ariaBusy = null;
  }
}

/** Identifies a control across reloads. @param {Element} control */
function getControlKey(control) {
  const owner = control.closest("[data-id], [data-field]");
  const name = ["data-key", "id", "name"].map((key) => control.getAttribute(key)).find(Boolean);
  const ownerKey = owner?.getAttribute("data-id") ?? owner?.getAttribute("data-field");
  const text = control.matches("details, svg") ? "" : control.textContent;
  return JSON.stringify([ownerKey, control.tagName, name ?? text]);
}
