// Entry point of the served page. It turns each link, form and key into a change of the URL, from
// which page_renderer.js draws the page.

/** @import {StateChanges} from "./url_state.js" */
import { findClosest, findElements, getElement } from "./dom.js";
import { addDropdownListeners, closeDropdown } from "./dropdown.js";
import { submitEditForm } from "./editing.js";
import { fetchJson, RequestError } from "./http.js";
import { addKeyboardShortcuts } from "./keyboard.js";
import { MapController } from "./map_controller.js";
import { showNotice } from "./notice.js";
import { isMapUnfolded, PageRenderer } from "./page_renderer.js";
import { toggleTheme } from "./theme.js";
import { addTimelineListeners } from "./timeline.js";
import {
  applyChanges,
  CAMERA_PARAMETERS,
  CLOSE_READER_CHANGES,
  DISPLAY_PARAMETERS,
  getConditionsWithout,
  getTab,
  hasChanged,
  hasExamples,
  LIST_PARAMETERS,
  READER_PARAMETERS,
  RESET_LIST_CHANGES,
  readState,
  SEARCH_PARAMETERS,
  writeState,
} from "./url_state.js";

const SEARCH_DEBOUNCE_MS = 110;

const queryInput = /** @type {HTMLTextAreaElement} */ (getElement("#query"));
export const mapController = new MapController(updateState, addQueryWord, (error) =>
  renderer.reportFailure(error),
);
const renderer = new PageRenderer(mapController);

/** Nonzero while a debounced search is pending. */
let searchTimerId = 0;
/** @type {"insertion" | "deletion" | null} The typing that created the current history entry. */
let lastEdit = null;

/**
 * Writes `state` to the URL, with the current camera poses, and renders it.
 * @param {URLSearchParams} state
 * @param {boolean} replace Whether to replace the history entry instead of pushing a new one.
 */
function navigateTo(state, replace = false) {
  cancelPendingSearch();
  mapController.saveCameras();
  const poses = Object.fromEntries(CAMERA_PARAMETERS.map((name) => [name, readState().get(name)]));
  const isDefaultTab = getTab(state) === getTab(applyChanges({ tab: null }, state));
  const tab = isDefaultTab ? null : state.get("tab");
  writeState(applyChanges({ tab, changed: null, ...poses }, state), replace);
  lastEdit = null;
  renderPage();
}

function renderPage() {
  const query = readState().get("q") ?? "";
  if (queryInput.value.trim() !== query.trim()) queryInput.value = query;
  resizeQueryInput();
  renderer.render();
}

/**
 * Applies `changes` to the URL, after any pending search.
 * @param {StateChanges} changes @param {boolean} replace As for `navigateTo`.
 */
function updateState(changes, replace = false) {
  if (searchTimerId) submitQuery();
  navigateTo(applyChanges(changes), replace);
}

/**
 * Follows a server-rendered link. It decides the search and the other parameters that its panel
 * was rendered for. The rest come from the current URL, since the link's may be out of date.
 * @param {string} url @param {Element} source The link, or the form that led to it.
 */
function followLink(url, source) {
  const [current, target] = [readState(), new URL(url, location.href).searchParams];
  const isSameSearch = !hasChanged(SEARCH_PARAMETERS, current, target);
  const keptNames = [
    ...DISPLAY_PARAMETERS,
    ...(source.matches("[data-document]") ? [] : READER_PARAMETERS),
    ...(isSameSearch && !source.matches("[data-topic]") ? [...LIST_PARAMETERS, "tab"] : []),
  ].filter((name) => !renderer.findPanel(source)?.parameterNames.includes(name));
  const changes = Object.fromEntries(keptNames.map((name) => [name, current.get(name)]));
  // Steps within a document share one history entry, so that "back" leaves the document.
  const replace = source.matches("[data-replace], .passage-navigation a");
  navigateTo(applyChanges(changes, target), replace);
}

function resizeQueryInput() {
  queryInput.style.height = "0";
  queryInput.style.height = queryInput.value ? `${queryInput.scrollHeight}px` : "";
}

function cancelPendingSearch() {
  clearTimeout(searchTimerId);
  searchTimerId = 0;
}

/** Searches for the text in the query input. */
function submitQuery() {
  const query = queryInput.value.trim();
  let state = readState();
  const previous = state.get("q") ?? "";
  if (query !== previous || hasExamples(state)) {
    state = applyChanges({
      ...RESET_LIST_CHANGES,
      like: null,
      "like-tag": null,
      q: query,
      fuzzy: null,
    });
    // A new query stays inside a topic or a lasso, but a single cell has too few documents.
    if (/^(cell|hexagon):/.test(state.get("area") ?? "")) state.delete("area");
  }
  if (query) state.delete("tab");
  // Continued typing replaces its history entry. Deleting starts one, so "back" restores the text.
  const isDeletion = query !== previous && isInsertionInto(query, previous);
  const isContinued = isDeletion ? lastEdit === "deletion" : isInsertionInto(previous, query);
  navigateTo(state, isContinued && lastEdit !== null);
  lastEdit = isDeletion ? "deletion" : "insertion";
}

/** Whether `longer` is `text` with one run of characters inserted. @param {string} text @param {string} longer */
function isInsertionInto(text, longer) {
  let prefixLength = 0;
  while (prefixLength < text.length && text[prefixLength] === longer[prefixLength]) prefixLength++;
  return longer.length >= text.length && longer.endsWith(text.slice(prefixLength));
}

/** @param {string} word */
function addQueryWord(word) {
  if (!queryInput.value.split(/\s+/).includes(word)) {
    queryInput.value = `${queryInput.value.trim()} ${word}`.trim();
  }
  lastEdit = null;
  submitQuery();
}

function clearQuery() {
  if (searchTimerId) submitQuery();
  queryInput.value = "";
  lastEdit = null;
  submitQuery();
  queryInput.focus();
}

/** Adds a form's filter, or shows its error beside it. @param {HTMLFormElement} form */
async function submitFilterForm(form) {
  const fields = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
  const [message] = findElements(".form-error", form);
  message.textContent = "";
  try {
    followLink(await fetchJson("part/filter", new URLSearchParams(fields)), form);
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    if (error.isTransient)
      showNotice(error.message, { label: "Retry", run: () => form.requestSubmit() });
    else message.textContent = error.message;
  }
}

/** @param {HTMLAnchorElement} link A link to this page. */
function handleLinkClick(link) {
  if (link.dataset.tab) {
    updateState({ tab: link.dataset.tab }, true);
  } else if (link.id === "home") {
    navigateTo(applyChanges({ tag: readState().get("tag") }, new URLSearchParams()));
    mapController.documentMap.camera.animateTo(null);
  } else {
    followLink(link.href, link);
  }
}

document.addEventListener("click", (event) => {
  if (event.defaultPrevented) return;
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const button = findClosest(event, "button");
  if (button?.id === "theme") {
    toggleTheme();
    mapController.visibleMap.requestFrame();
  }
  if (button?.id === "clear") clearQuery();
  if (button?.id === "toggle-map") {
    updateState({ map: isMapUnfolded(readState()) ? "off" : "on" }, true);
  }
  // A click anywhere on a hit opens it, unless the click ends a text selection.
  const hit = button || getSelection()?.isCollapsed === false ? null : findClosest(event, ".hit");
  const link = findClosest(event, "a") ?? (hit && findElements(".title", hit)[0]);
  if (!(link instanceof HTMLAnchorElement)) return;
  if (link.origin + link.pathname !== location.origin + location.pathname) return;
  event.preventDefault();
  handleLinkClick(link);
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  // A control named "id" hides the form's own `id` property.
  if (form.matches("#search-form")) {
    submitQuery();
    lastEdit = null;
    if (matchMedia("(pointer: coarse)").matches) queryInput.blur();
  } else if (form.method === "post") {
    submitEditForm(form, event.submitter);
    const tag = form.querySelector("input[name=tag]");
    if (tag instanceof HTMLInputElement && tag.value !== tag.defaultValue) {
      updateState({ tag: tag.value.trim() }, true);
    }
  } else {
    submitFilterForm(form);
  }
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.id === "time-field") {
    updateState({ time: target.value });
  } else if (target instanceof HTMLInputElement && target.type === "radio") {
    updateState({ [target.name]: target.value === "hybrid" ? null : target.value });
  }
});

// The tag's name applies when its menu closes. A reload while it is open would swallow a click.
document.addEventListener(
  "toggle",
  ({ target }) => {
    const input =
      target instanceof HTMLDetailsElement && !target.open && target.querySelector("#tag-name");
    if (input instanceof HTMLInputElement && input.value !== input.defaultValue) {
      updateState({ tag: input.value.trim() }, true);
    }
  },
  true,
);

queryInput.addEventListener("input", () => {
  resizeQueryInput();
  cancelPendingSearch();
  searchTimerId = setTimeout(submitQuery, SEARCH_DEBOUNCE_MS);
});

addEventListener("popstate", () => {
  cancelPendingSearch();
  lastEdit = null;
  mapController.restoreCameras(true);
  renderPage();
});

addTimelineListeners(getElement("#timeline"), (field, first, last) => {
  const others = getConditionsWithout([`${field}>`, `${field}<`, `${field}=`]);
  const where = [...others, `${field}>=${first}`, `${field}<=${last}`];
  updateState({
    where,
    k: null,
    unfold: null,
    tab: getTab(readState()),
    ...mapController.keepUnfolded(),
  });
});

addKeyboardShortcuts(queryInput, () => {
  if (closeDropdown()) return;
  if (mapController.documentMap.isLassoMode) mapController.setLassoMode(false);
  else if (readState().has("doc")) updateState(CLOSE_READER_CHANGES);
  else if (readState().has("area")) updateState({ area: null });
  else queryInput.blur();
});

addDropdownListeners();
mapController.restoreCameras(false);
renderPage();
