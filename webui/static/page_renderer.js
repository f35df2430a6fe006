// Draws every part of the page from its one state: the URL and the version of the index.

/** @import {MapController} from "./map_controller.js" */
import { findElements, formatCount, getElement, selectRadio } from "./dom.js";
import { fetchJson, versionEvents } from "./http.js";
import { hideNotice, showNotice } from "./notice.js";
import { Panel } from "./panel.js";
import { ReadingPane } from "./reading_pane.js";
import {
  getTab,
  hasExamples,
  hasResults,
  LIST_PARAMETERS,
  readState,
  SEARCH_PARAMETERS,
} from "./url_state.js";

const POLL_INTERVAL_MS = 2000;
/** The viewport height below which a phone starts with the map folded away. */
const MIN_HEIGHT_FOR_MAP = 620;

/** Whether a phone shows the map: by default until there are results. @param {URLSearchParams} state */
export function isMapUnfolded(state) {
  if (state.has("map")) return state.get("map") === "on";
  return !hasResults(state) && screen.availHeight >= MIN_HEIGHT_FOR_MAP;
}

export class PageRenderer {
  #mapController;
  #reader = new ReadingPane(getElement("#reader"));
  /** @type {Map<Panel, (state: URLSearchParams) => boolean>} Each panel, and when it is needed. */
  #panels = new Map([
    [createPanel("selection", "tab", "tag", "k"), () => true],
    // The map's markers come from the hit list, so that is needed behind another tab too.
    [createPanel("results", ...LIST_PARAMETERS, "tag"), hasResults],
    [createPanel("topics", "sort", "expand", "time"), (state) => getTab(state) === "topics"],
    [createPanel("filters"), (state) => getTab(state) === "filters"],
    [createPanel("timeline", "tab", "time"), () => true],
    [new Panel(getElement("#colors"), []), () => true],
    [this.#reader, (state) => state.has("doc")],
  ]);
  #hasFailed = false;
  #isPolling = false;

  /** @param {MapController} mapController */
  constructor(mapController) {
    this.#mapController = mapController;
    versionEvents.addEventListener("change", () => this.render());
    setInterval(() => this.pollVersion(), POLL_INTERVAL_MS);
    document.addEventListener("visibilitychange", () => this.pollVersion());
  }

  /** Returns the panel that contains `element`. @param {Element} element */
  findPanel(element) {
    return [...this.#panels.keys()].find((panel) => panel.element.contains(element));
  }

  /** Brings every part up to date. It is idempotent, and never rejects. */
  async render() {
    this.#mapController.dropOutdatedPositions();
    const state = readState();
    renderControls(state);
    this.#mapController.applyUrlState();
    const needed = [...this.#panels].filter(([, isNeeded]) => isNeeded(state));
    const outcomes = await Promise.allSettled(needed.map(([panel]) => panel.updateContent()));
    const failure = outcomes.find((outcome) => outcome.status === "rejected");
    if (failure) this.reportFailure(failure.reason);

    const latestState = readState(); // the URL may have changed while the panels loaded
    if (!hasResults(latestState)) this.#clearResults();
    this.#setReaderOpen(
      latestState.has("doc") && (!this.#reader.element.hidden || this.#reader.matchesUrl),
    );
    this.#mapController.applyUrlState(); // the menu of colors may have changed
    this.#mapController.updateHitMarkers();
    const hitCount = formatCount(findElements(".hit").length, "result");
    getElement("#status").textContent = hasResults(latestState) ? `${hitCount} shown` : "";
    if (needed.every(([panel]) => panel.matchesUrl)) this.#mapController.revealSelection();
  }

  /** Shows `error` until a later poll succeeds. @param {Error} error */
  reportFailure(error) {
    this.#hasFailed = true;
    showNotice(error.message, { label: "Retry", run: () => this.pollVersion() }, true);
  }

  /** Asks for the version, a change of which redraws the page, and retries after a failure. */
  async pollVersion() {
    if (document.hidden || this.#isPolling) return;
    this.#isPolling = true;
    const title = await fetchJson("part/version").catch(() => null);
    this.#isPolling = false;
    if (title === null) return;
    if (getElement("h1").textContent !== title) getElement("h1").textContent = title;
    if (!this.#hasFailed) return;
    this.#hasFailed = false;
    hideNotice();
    this.#mapController.visibleMap.loader.reloadIfStale();
    this.render();
  }

  #clearResults() {
    getElement("#results").replaceChildren();
    this.findPanel(getElement("#results"))?.invalidateContent();
  }

  /** @param {boolean} isOpen */
  #setReaderOpen(isOpen) {
    const { element } = this.#reader;
    if (element.hidden === isOpen) {
      if (!isOpen) this.#reader.invalidateContent();
      const hadFocus = element.contains(document.activeElement);
      element.hidden = !isOpen;
      if (hadFocus) findElements(".hit[aria-current=true] .title")[0]?.focus();
      // On a narrow screen the pane covers the hit list, so it takes the focus.
      if (isOpen && element.offsetLeft === 0) element.focus();
    }
    if (isOpen) this.#reader.revealPassage();
  }
}

/** @param {string} id @param {string[]} names The parameters that it has beside the search's. */
function createPanel(id, ...names) {
  return new Panel(getElement(`#${id}`), [...SEARCH_PARAMETERS, ...names]);
}

/** Updates the mode, the window title, the tabs and the map's fold. @param {URLSearchParams} state */
function renderControls(state) {
  selectRadio("mode", state.get("mode") ?? "hybrid");
  const [query, collectionName] = [state.get("q"), getElement("h1").textContent ?? ""];
  document.title = query ? `${query.slice(0, 60)} · ${collectionName}` : collectionName;
  getElement("#query").classList.toggle("suspended", hasExamples(state));
  for (const link of findElements(".tabs a")) {
    const { tab } = link.dataset;
    link.ariaCurrent = String(tab === getTab(state));
    getElement(`#${tab}`).hidden = tab !== getTab(state);
    if (tab === "results") link.hidden = !hasResults(state);
  }
  getElement("#toggle-map").ariaPressed = String(isMapUnfolded(state));
}
