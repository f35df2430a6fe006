// The reading pane: it opens at its current passage, and loads the text around it on scrolling.

import { findClosest, findElements } from "./dom.js";
import { closeDropdown } from "./dropdown.js";
import { sendRequest } from "./http.js";
import { Panel } from "./panel.js";
import {
  pickParameters,
  QUERY_PARAMETERS,
  READER_PARAMETERS,
  SEARCH_PARAMETERS,
} from "./url_state.js";

/** How far outside the visible part a link to more text starts to load. */
const PRELOAD_MARGIN = "1200px 0px";
/** The pixels of preceding text that stay visible above the current passage. */
const CONTEXT_HEIGHT = 56;

function getTextKey() {
  return String(
    pickParameters([...QUERY_PARAMETERS, "like", "like-tag", "require", ...READER_PARAMETERS]),
  );
}

export class ReadingPane extends Panel {
  #observer;
  /** @type {HTMLElement | undefined} The content whose current passage has been scrolled to. */
  #revealedText;
  /** The parameters that determine the displayed text and its highlights. */
  #textKey = getTextKey();

  /** @param {HTMLElement} element */
  constructor(element) {
    super(element, [...SEARCH_PARAMETERS, ...READER_PARAMETERS, "tag"]);
    this.#observer = new IntersectionObserver(
      (entries) => {
        for (const { target, isIntersecting } of entries) {
          if (isIntersecting) this.#loadWindow(/** @type {HTMLAnchorElement} */ (target));
        }
      },
      { root: element, rootMargin: PRELOAD_MARGIN },
    );
    element.addEventListener("scroll", () => this.#updateLocation(), { passive: true });
    element.addEventListener("click", (event) => this.#handleClick(event));
  }

  /**
   * Keeps the loaded text and the scroll position if the passage and the text are unchanged.
   * @param {string} html @param {boolean} isRefresh
   */
  replaceContent(html, isRefresh) {
    const { element } = this;
    const [oldText] = findElements(".document-text", element);
    const { scrollTop } = element;
    const textKey = getTextKey();
    const isSameView = oldText === this.#revealedText && textKey === this.#textKey;
    this.#textKey = textKey;
    super.replaceContent(html, isRefresh);
    const [newText] = findElements(".document-text", element);
    if (!isSameView || !newText || newText.dataset.contentHash !== oldText?.dataset.contentHash) {
      element.scrollTop = 0;
      return;
    }
    newText.replaceWith(oldText);
    element.scrollTop = scrollTop;
    this.#updateLocation();
  }

  /** Also forgets the scroll position, so that the pane opens at its passage again. */
  invalidateContent() {
    super.invalidateContent();
    this.#textKey = "";
  }

  /** Scrolls new content to its current passage. The pane must be visible, to have a layout. */
  revealPassage() {
    const [text] = findElements(".document-text", this.element);
    if (!text || text === this.#revealedText) return;
    this.#revealedText = text;
    this.#scrollToCurrentPassage();
    this.#observer.disconnect();
    for (const link of findElements(".more-link", text)) this.#observer.observe(link);
  }

  /** Returns the viewport y at which the toolbar ends. */
  #getTextTop() {
    return findElements(".reader-toolbar", this.element)[0].getBoundingClientRect().bottom;
  }

  #scrollToCurrentPassage() {
    const [passage] = findElements(".passage[aria-current]", this.element);
    if (!passage) return;
    const top = passage.getBoundingClientRect().top - CONTEXT_HEIGHT - this.#getTextTop();
    // A passage can be taller than the pane, in which case its first match decides.
    const matchBottom = findElements("mark", passage)[0]?.getBoundingClientRect().bottom ?? 0;
    const bottom = matchBottom + CONTEXT_HEIGHT - this.element.getBoundingClientRect().bottom;
    this.element.scrollTop += Math.max(top, bottom);
    this.#updateLocation();
  }

  /** @param {MouseEvent} event */
  #handleClick(event) {
    const link = findClosest(event, ".document-text .more-link, .outline [aria-current=true]");
    if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (link.matches(".more-link")) {
      this.#loadWindow(link);
    } else {
      closeDropdown();
      this.#scrollToCurrentPassage();
    }
  }

  /**
   * Replaces a link to more text with that text and the next link in the same direction. The
   * visible text does not move. After a failure the link stays, and a click on it retries.
   * @param {HTMLAnchorElement} link
   */
  async #loadWindow(link) {
    if (link.ariaBusy) return;
    link.ariaBusy = "true";
    const template = document.createElement("template");
    try {
      const response = await sendRequest("part/passages", new URL(link.href).searchParams);
      template.innerHTML = response.text;
    } catch (error) {
      link.textContent = `${/** @type {Error} */ (error).message} Try again`;
      return;
    } finally {
      link.ariaBusy = null;
    }
    if (!link.isConnected) return; // other content has replaced this
    const [loaded] = findElements(".document-text", template.content);
    if (loaded?.dataset.contentHash !== link.parentElement?.dataset.contentHash) {
      return; // the response reported a new commit, which reloads the pane
    }
    findElements(`.more-link:not(#${link.id})`, loaded)[0]?.remove();
    const [nextLink] = findElements(".more-link", loaded);
    const [anchor] = findElements(".passage", this.element);
    const previousTop = anchor.getBoundingClientRect().top;
    if (link === document.activeElement) this.element.focus({ preventScroll: true });
    this.#observer.unobserve(link);
    link.replaceWith(...loaded.children);
    const shift = anchor.getBoundingClientRect().top - previousTop;
    if (shift) this.element.scrollTop += shift;
    if (nextLink) this.#observer.observe(nextLink);
  }

  /** Points the location, the position bar and "Open the file" at the passage being read. */
  #updateLocation() {
    const [location] = findElements("#location", this.element);
    if (!location) return;
    const [top, { bottom }] = [this.#getTextTop(), this.element.getBoundingClientRect()];
    const visible = findElements(".passage", this.element).filter((passage) => {
      const box = passage.getBoundingClientRect();
      return box.bottom > top + CONTEXT_HEIGHT / 2 && box.top < bottom;
    });
    const passage = visible.find((candidate) => candidate.ariaCurrent) ?? visible[0];
    if (!passage) return;
    location.textContent = passage.dataset.location ?? "";
    const lastNumber = Number(
      this.element.querySelector(".position-bar")?.getAttribute("data-last-number"),
    );
    const percent = (100 * Number(passage.dataset.number)) / lastNumber;
    this.element.querySelector("#scroll-position")?.setAttribute("x", `${percent}%`);
    const [fileLink] = findElements("#open-file", this.element);
    if (fileLink instanceof HTMLAnchorElement) fileLink.hash = passage.dataset.fragment ?? "";
  }
}
