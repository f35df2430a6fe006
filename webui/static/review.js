// Entry point of a review: the keys, the map of the finds, and decisions without a page load.

import { findClosest, findElements, getElement } from "./dom.js";
import { addDropdownListeners, closeDropdown } from "./dropdown.js";
import { fetchJson, getVersion, RequestError, sendForm } from "./http.js";
import { readTarget } from "./map_markers.js";
import { MapView } from "./map_view.js";
import { hideNotice, showNotice } from "./notice.js";
import { applyChanges, readState, writeState } from "./url_state.js";

/** @typedef {{parts: Record<string, string>, change: number | null}} ReviewResponse */

const FIND_RADIUS = 3.5; // pixels
const DOCUMENT_RADIUS = 6;
const MAP_UPDATE_DELAY_MS = 200; // so that redrawing the map does not delay the next document

/** @type {{change: number, id: string}[]} This page's decisions that have not been undone. */
const undoStack = [];
/** While a request is pending, input is dropped: it would decide on a document not yet shown. */
let isBusy = false;
/** @type {Marker[]} */
let findMarkers = [];
/** Identifies the finds that are shown or being loaded. */
let findKey = "";
let mapTimerId = 0;

const mapElement = getElement("#review-map");
const mapVersion = getVersion().split(".")[0];
const mapShape = [Number(mapElement.dataset.rows), Number(mapElement.dataset.cols)];
export const map = new MapView(mapElement, mapShape, "document", {
  onSelect: ({ id, x, y }) => {
    if (id === undefined) map.camera.animateTo({ x, y, scale: map.camera.pose.scale * 2 });
    else showDocument(id);
  },
});

/** Returns the review's parameters with `changes`. @param {Record<string, string>} changes */
function buildParameters(changes) {
  return applyChanges({ doc: null, ...changes });
}

/**
 * Replaces the page's parts by those of a response.
 * @param {() => Promise<ReviewResponse>} sendUpdate
 */
async function updatePage(sendUpdate) {
  if (isBusy) return;
  isBusy = true;
  const main = getElement("#review-document");
  // A clicked button must lose the focus, or Space would press it instead of scrolling.
  const focusedId = findElements("button:focus-visible", main)[0]?.id;
  main.ariaBusy = "true";
  try {
    const { parts } = await sendUpdate();
    if (readState().has("doc")) writeState(buildParameters({}), true);
    if (getVersion().split(".")[0] !== mapVersion) return location.reload();
    for (const [id, html] of Object.entries(parts)) getElement(`#${id}`).innerHTML = html;
    hideNotice();
    getElement(".review-page").scrollTo(0, 0);
    getElement(focusedId ? `#${focusedId}` : "article")?.focus({ preventScroll: true });
    getElement("#status").textContent = getElement(".review-summary").textContent;
    clearTimeout(mapTimerId);
    mapTimerId = setTimeout(updateMarkers, MAP_UPDATE_DELAY_MS);
  } catch (error) {
    showNotice(/** @type {Error} */ (error).message);
  } finally {
    isBusy = false;
    main.ariaBusy = null;
  }
}

/** @param {Record<string, string>} fields @returns {Promise<ReviewResponse>} */
async function sendEdit(fields) {
  return JSON.parse((await sendForm("part/review-edit", buildParameters(fields))).text);
}

/** Shows the document `id`, or for "" the next one. @param {string} id */
function showDocument(id) {
  updatePage(() => fetchJson("part/review", buildParameters({ doc: id })));
}

/** @param {string} decision */
function recordDecision(decision) {
  const id = getElement("article").dataset.id ?? "";
  updatePage(async () => {
    const response = await sendEdit({ id, decision });
    if (response.change) undoStack.push({ change: response.change, id });
    return response;
  });
}

/**
 * Undoes this page's last change, which may have replaced an earlier decision.
 * @param {string} latestId The document whose decision is withdrawn if there is no such change.
 */
function undoDecision(latestId) {
  updatePage(async () => {
    const entry = undoStack.at(-1);
    try {
      const fields = entry && { undo: String(entry.change), id: entry.id };
      const response = await sendEdit(fields ?? { withdraw: latestId });
      undoStack.pop();
      return response;
    } catch (error) {
      // A change that is too old, or that another page undid, can never be undone.
      if (error instanceof RequestError && !error.isTransient) undoStack.pop();
      throw error;
    }
  });
}

function drawMarkers() {
  const current = findElements("article[data-id]").map((article) => ({
    ...readTarget(article),
    radius: DOCUMENT_RADIUS,
    isAccented: true,
    title: "This document",
  }));
  map.markers = [...current, ...findMarkers.filter(({ id }) => id !== current[0]?.id)];
  map.requestFrame();
}

/** Marks the shown document, and reloads the finds if they have changed. */
async function updateMarkers() {
  drawMarkers();
  const key = getElement("#counts").dataset.findKey ?? "";
  if (key === findKey) return;
  findKey = key;
  try {
    const parameters = new URLSearchParams({ name: readState().get("name") ?? "" });
    /** @type {{finds: (Point & {id: string, title: string})[]}} */
    const { finds } = await fetchJson("api/review/finds", parameters);
    if (key !== findKey) return; // superseded by a later call
    findMarkers = finds.map((find) => ({ ...find, radius: FIND_RADIUS }));
    drawMarkers();
  } catch (error) {
    findKey = "";
    showNotice(/** @type {Error} */ (error).message);
  }
}

document.addEventListener("submit", (event) => {
  const { submitter } = event;
  if (!(submitter instanceof HTMLButtonElement && submitter.closest("#decision-form"))) return;
  event.preventDefault();
  if (submitter.name === "decision") recordDecision(submitter.value);
  else undoDecision(submitter.value);
});

document.addEventListener("click", (event) => {
  // The second click of a double click would decide on the next document.
  if (event.detail === 2 && findClosest(event, "[name=decision]")) event.preventDefault();
  const link = findClosest(event, "a[data-document]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  showDocument(link.dataset.document ?? "");
});

document.addEventListener("keydown", (event) => {
  // A held key must not decide on a run of unread documents.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") closeDropdown();
  const key = event.key.toLowerCase();
  findElements("#decision-form button")
    .find((button) => button.getAttribute("aria-keyshortcuts") === key)
    ?.click();
});

map.loader.setProvider((box, scale) => {
  const viewport = { box: box.map((edge) => edge.toFixed(3)).join(), scale: scale.toFixed(3) };
  const changes = { ...viewport, where: mapElement.dataset.where ?? null };
  return fetchJson("api/map", applyChanges(changes, new URLSearchParams()));
});
addDropdownListeners();
getElement("article").focus({ preventScroll: true });
updateMarkers();
