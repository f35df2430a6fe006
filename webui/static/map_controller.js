// Synchronizes the document map and the word map with the URL, the hit list and the reading pane.

/** @import {MapListeners} from "./map_view.js" */
/** @import {StateChanges} from "./url_state.js" */
import { findClosest, findElements, getElement, selectRadio } from "./dom.js";
import { computeBoundingBox, containsPoint, getHexagonCenter } from "./geometry.js";
import { fetchJson, getVersion, RequestError } from "./http.js";
import { Legend } from "./legend.js";
import {
  createHitMarkers,
  fetchFingerprintMarkers,
  getFuzzyValue,
  highlightHit,
  readTarget,
} from "./map_markers.js";
import { MapView } from "./map_view.js";
import { showNotice } from "./notice.js";
import {
  applyChanges,
  CLOSE_READER_CHANGES,
  DOCUMENT_CAMERA_PARAMETER,
  FILTER_PARAMETERS,
  getConditionsWithout,
  hasChanged,
  hasExamples,
  pickParameters,
  QUERY_PARAMETERS,
  RESET_LIST_CHANGES,
  readState,
  SEARCH_PARAMETERS,
  WORD_CAMERA_PARAMETER,
  writeState,
} from "./url_state.js";

const CAMERA_SAVE_DEBOUNCE_MS = 250;
const MAX_FIT_SCALE = 170; // when zooming to a topic or to the hits
const FITTED_MARKER_COUNT = 10;
/** The pose of the whole map. It is written only beside a topic, which would otherwise be framed. */
const OVERVIEW_POSE = "all";
const NEW_AREA_CHANGES = { ...RESET_LIST_CHANGES, tab: null };

export class MapController {
  #updateState;
  #onFailure;
  #legend;
  #mapVersion = getMapVersion();
  /** The state for which the camera was last positioned. */
  #revealedState = new URLSearchParams();
  /** @type {Map<MapView, string>} The query string of each map's scene provider. */
  #sceneQueries = new Map();
  /** Identifies the query and document whose fingerprints are shown or being loaded. */
  #fingerprintKey = "";
  #cameraSaveTimerId = 0;

  /**
   * @param {(changes: StateChanges) => void} updateState Navigates to the changed URL.
   * @param {(word: string) => void} addQueryWord
   * @param {(error: Error) => void} onFailure Reports a request that should be retried.
   */
  constructor(updateState, addQueryWord, onFailure) {
    this.#onFailure = onFailure;
    this.#updateState = updateState;
    this.documentMap = this.#createMapView("#documents-map", "document", {
      onSelect: (target) => this.#selectTarget(target),
      onHover: highlightHit,
      onLasso: (vertices) => this.#selectLasso(vertices),
      onSceneLoad: () => this.#legend.render(readState().get("only")),
    });
    this.#legend = new Legend(getElement("#legend"), this.documentMap, (only) =>
      updateState({ only }),
    );
    this.wordMap = this.#createMapView("#words-map", "word", {
      onSelect: ({ word, x, y }) => {
        const { camera } = this.wordMap;
        if (word) addQueryWord(word);
        else camera.animateTo({ x, y, scale: camera.pose.scale * 2 });
      },
    });
    this.#addControlListeners();
  }

  get visibleMap() {
    return this.wordMap.container.hidden ? this.documentMap : this.wordMap;
  }

  /**
   * Sets the cameras from the URL, where a pose is "x,y,scale".
   * @param {boolean} isFromHistory Otherwise, a URL without a pose goes on to reveal its selection.
   */
  restoreCameras(isFromHistory) {
    if (isFromHistory || readState().has(DOCUMENT_CAMERA_PARAMETER))
      this.#revealedState = readState();
    for (const [parameter, camera] of this.#getCamerasByParameter()) {
      const [x, y, scale] = (readState().get(parameter) ?? "").split(",").map(Number);
      camera.jumpTo(Number.isFinite(x + y + scale) && scale > 0 ? { x, y, scale } : null);
    }
  }

  /** Writes the cameras to the URL, without a new history entry. */
  saveCameras() {
    clearTimeout(this.#cameraSaveTimerId);
    /** @type {StateChanges} */
    const changes = {};
    for (const [parameter, { explicitPose: pose }] of this.#getCamerasByParameter()) {
      changes[parameter] =
        pose && [pose.x, pose.y, pose.scale].map((value) => Number(value.toFixed(3))).join();
    }
    const area = readState().get("area");
    if (area?.startsWith("topic:") && area === this.#revealedState.get("area")) {
      changes[DOCUMENT_CAMERA_PARAMETER] ||= OVERVIEW_POSE;
    }
    writeState(applyChanges(changes), true);
  }

  /** After a retraining, drops the poses and an area that is a position. A topic keeps its id. */
  dropOutdatedPositions() {
    if (this.#mapVersion === getMapVersion()) return;
    this.#mapVersion = getMapVersion();
    const { type } = parseArea(readState());
    const isPosition = type !== "" && type !== "topic";
    if (isPosition) writeState(applyChanges({ area: null }), true);
    showNotice(`The map was retrained${isPosition ? ", so the chosen area was cleared" : ""}.`);
    for (const camera of this.#getCamerasByParameter().values()) camera.jumpTo(null);
    this.#revealedState = new URLSearchParams();
  }

  /** Returns the change that keeps the map open on a phone after a choice on it. @returns {StateChanges} */
  keepUnfolded() {
    return getElement("#toggle-map").checkVisibility() ? { map: "on" } : {};
  }

  /** Updates the toolbar, the visible map and its scene provider from the URL. */
  applyUrlState() {
    // The server ignores an example that is no longer in the index, and uses the query.
    const isExampleMissing = findElements("#missing-example").length > 0;
    const state = applyChanges(isExampleMissing ? { like: null, "like-tag": null } : {});
    const isWordMap = state.get("view") === "words";
    const isRanked = (state.has("q") || state.has("like")) && !state.has("like-tag");
    const isShaded = isRanked && state.has("shade");
    selectRadio("view", isWordMap ? "words" : "");
    for (const element of findElements("#words-map, #word-map-hint")) element.hidden = !isWordMap;
    for (const element of findElements("#documents-map, #tools, #legend, #timeline")) {
      element.hidden = isWordMap;
    }
    getElement("#shade").hidden = !isRanked;
    getElement("#shade").ariaPressed = String(isShaded);
    const colorSelect = /** @type {HTMLSelectElement} */ (getElement("#colors"));
    colorSelect.value = state.get("colour") ?? "";
    if (colorSelect.selectedIndex < 0) colorSelect.value = ""; // the field has no values now
    getElement(".color-picker").hidden = colorSelect.length < 2;
    getElement("#density-key").hidden = isWordMap || isShaded || colorSelect.value !== "";
    getElement("#similarity-key").hidden = isWordMap || !isShaded;
    this.#legend.render(state.get("only"));
    if (isWordMap) {
      this.#setSceneEndpoint(this.wordMap, "api/word-map", new URLSearchParams());
      this.#showFingerprints(state);
      return;
    }
    // A lasso is drawn here as a polygon; the server marks the hexagons of a cell or a topic.
    const area = parseArea(state);
    this.documentMap.selectionPolygon = area.type === "lasso" ? parsePolygon(area.value) : [];
    const queryNames = state.has("q") && !hasExamples(state) ? QUERY_PARAMETERS : [];
    const parameters = applyChanges(
      { colour: colorSelect.value },
      pickParameters([...queryNames, ...FILTER_PARAMETERS, "area"]),
    );
    /** @type {StateChanges} */
    const shading = isShaded
      ? { near: state.get("q"), like: state.get("like"), fuzzy: getFuzzyValue(state) }
      : {};
    this.#setSceneEndpoint(this.documentMap, "api/map", applyChanges(shading, parameters));
    this.documentMap.requestFrame();
  }

  /** Creates a marker for each ranked hit in the list, and for the open document. */
  updateHitMarkers() {
    const article = findElements("#reader:not([hidden]) article")[0];
    const hits = findElements("#results .hits[data-ranked] .hit");
    const markers = createHitMarkers(hits, this.documentMap.container);
    if (article) {
      const hitMarker = markers.find((marker) => marker.id === article.dataset.id);
      const title = findElements("h2", article)[0].textContent ?? "";
      if (hitMarker) hitMarker.isAccented = true;
      else markers.unshift({ ...readTarget(article), radius: 7, isAccented: true, title });
    }
    for (const hit of findElements(".hit, .members a")) {
      hit.ariaCurrent = String(hit.dataset.id === article?.dataset.id);
    }
    this.documentMap.markers = markers;
    this.documentMap.highlightTarget(null);
    this.documentMap.requestFrame();
    this.#updateZoomToHitsButton();
  }

  /** Moves the camera to a newly selected area, or else to the open document or the top hit. */
  revealSelection() {
    const previousState = this.#revealedState;
    this.#revealedState = readState();
    if (!hasChanged([...SEARCH_PARAMETERS, "doc"], previousState, readState())) return;
    const { camera, markers } = this.documentMap;
    const isNewArea = readState().get("area") !== previousState.get("area");
    const topicBox = findElements("#area[data-box]")[0]?.dataset.box?.split(",").map(Number);
    const previousPose = camera.pose;
    this.documentMap.updateViewportSize(); // the reading pane may have just opened or closed
    if (!camera.width) return;
    if (isNewArea && topicBox) return camera.fitBox(/** @type {Box} */ (topicBox), MAX_FIT_SCALE);

    // Beside the reading pane the overview would be small, so the map keeps its height instead.
    const openMarker = markers.find((marker) => marker.isAccented);
    const wasReaderOpen = previousState.has("doc");
    const isReaderDocked = getElement("#reader").offsetParent !== null;
    if (openMarker && !camera.explicitPose && !wasReaderOpen && isReaderDocked) {
      camera.jumpTo(previousPose);
      return camera.centerOn(openMarker, camera.fitHeightScale);
    }
    if (!openMarker && wasReaderOpen && previousPose.scale < camera.fitHeightScale * 1.01) {
      return camera.animateTo(null);
    }

    const area = parseArea(readState());
    const isNewCell = isNewArea && area.type === "cell";
    const [cell, cols] = [Number(area.value), camera.shape[1]];
    const position = isNewCell
      ? getHexagonCenter(Math.floor(cell / cols), cell % cols)
      : (openMarker ?? markers[0]);
    if (!position || containsPoint(camera.getViewport(-0.01), position)) return;
    const { scale } = camera.pose;
    if (isNewCell || openMarker) camera.centerOn(position, scale);
    else camera.fitBox(computeBoundingBox(markers.slice(0, FITTED_MARKER_COUNT), 1), scale);
  }

  /** @param {boolean} isEnabled */
  setLassoMode(isEnabled) {
    this.documentMap.isLassoMode = isEnabled;
    this.documentMap.container.classList.toggle("lasso-mode", isEnabled);
    getElement("#lasso").ariaPressed = String(isEnabled);
  }

  #getCamerasByParameter() {
    return new Map([
      [DOCUMENT_CAMERA_PARAMETER, this.documentMap.camera],
      [WORD_CAMERA_PARAMETER, this.wordMap.camera],
    ]);
  }

  /** @param {string} selector @param {string} itemNoun @param {MapListeners} listeners */
  #createMapView(selector, itemNoun, listeners) {
    const container = getElement(selector);
    const onMove = () => {
      clearTimeout(this.#cameraSaveTimerId);
      this.#cameraSaveTimerId = setTimeout(() => this.saveCameras(), CAMERA_SAVE_DEBOUNCE_MS);
    };
    const shape = [Number(container.dataset.rows), Number(container.dataset.cols)];
    return new MapView(container, shape, itemNoun, { ...listeners, onMove });
  }

  /**
   * Makes `map` load its scenes from `path`, unless `parameters` are unchanged.
   * @param {MapView} map @param {string} path @param {URLSearchParams} parameters
   */
  #setSceneEndpoint(map, path, parameters) {
    const key = `${getVersion()} ${parameters}`;
    if (this.#sceneQueries.get(map) === key) return;
    this.#sceneQueries.set(map, key);
    map.loader.setProvider(async (box, scale) => {
      const viewport = { box: box.map((edge) => edge.toFixed(3)).join(), scale: scale.toFixed(3) };
      return fetchJson(path, applyChanges(viewport, parameters)).catch((error) => {
        if (!(error instanceof RequestError && error.isTransient)) throw error;
        this.#onFailure(error);
        throw new Error(""); // the notice has the message
      });
    });
  }

  /** Opens a document, or selects a topic or a hexagon as the area. @param {Target} target */
  #selectTarget({ id, topic, cell, hexagon }) {
    if (id !== undefined) return this.#updateState({ ...CLOSE_READER_CHANGES, doc: id });
    let area = topic === undefined ? `cell:${cell}` : `topic:${topic}`;
    if (hexagon && hexagon[0] > 1) area = `hexagon:${hexagon}`;
    const where =
      topic === undefined ? readState().getAll("where") : getConditionsWithout(["_topic="]);
    this.#updateState({ area, where, ...NEW_AREA_CHANGES, ...this.keepUnfolded() });
  }

  /** @param {Point[]} vertices */
  #selectLasso(vertices) {
    this.setLassoMode(false);
    const digits = this.documentMap.camera.pose.scale > 100 ? 3 : 2;
    const coordinates = vertices.flatMap(({ x, y }) => [x.toFixed(digits), y.toFixed(digits)]);
    // A lasso narrows a selected topic, which becomes a condition.
    const { type, value } = parseArea(readState());
    const where = [
      ...readState().getAll("where"),
      ...(type === "topic" ? [`_topic=${value}`] : []),
    ];
    const area = `lasso:${coordinates}`;
    this.#updateState({ area, where, ...NEW_AREA_CHANGES, ...this.keepUnfolded() });
  }

  /**
   * Marks the fingerprints of the query and of the open document on the word map.
   * @param {URLSearchParams} state
   */
  async #showFingerprints(state) {
    const query = state.get("q");
    const id = state.get("doc") ?? state.get("like");
    const key = JSON.stringify([query, id, getFuzzyValue(state), getVersion()]);
    getElement("#query-key").hidden = !query;
    getElement("#document-key").hidden = !id;
    if (key === this.#fingerprintKey) return;
    this.#fingerprintKey = key;
    const requests = [fetchFingerprintMarkers("q", query), fetchFingerprintMarkers("id", id)];
    // The panels already show the error for an invalid query or id.
    const outcomes = await Promise.allSettled(requests);
    const markers = outcomes.flatMap((outcome) => ("value" in outcome ? outcome.value : []));
    if (key !== this.#fingerprintKey) return; // superseded by a later call
    const failure = outcomes.find((outcome) => outcome.status === "rejected")?.reason;
    if (failure?.isTransient) {
      this.#fingerprintKey = "";
      return this.#onFailure(failure);
    }
    const { camera } = this.wordMap;
    this.wordMap.markers = markers;
    const isAnyVisible = markers.some((marker) => containsPoint(camera.getViewport(), marker));
    if (markers.length && !isAnyVisible) camera.animateTo(null);
    this.wordMap.requestFrame();
    this.#updateZoomToHitsButton();
  }

  #updateZoomToHitsButton() {
    getElement("#zoom-to-hits").hidden = !this.visibleMap.markers.length;
  }

  #zoomToHits() {
    const { camera, markers } = this.visibleMap;
    camera.fitBox(computeBoundingBox(markers.slice(0, FITTED_MARKER_COUNT), 0.5), MAX_FIT_SCALE);
  }

  #addControlListeners() {
    const clickHandlers = {
      "#zoom-in": () => this.visibleMap.camera.zoomBy(2),
      "#zoom-out": () => this.visibleMap.camera.zoomBy(0.5),
      "#zoom-overview": () => this.visibleMap.camera.animateTo(null),
      "#zoom-to-hits": () => this.#zoomToHits(),
      "#lasso": () => this.setLassoMode(!this.documentMap.isLassoMode),
      "#shade": () => this.#updateState({ shade: readState().has("shade") ? null : "1" }),
    };
    for (const [selector, handler] of Object.entries(clickHandlers)) {
      getElement(selector).addEventListener("click", handler);
    }
    const colorSelect = /** @type {HTMLSelectElement} */ (getElement("#colors"));
    colorSelect.addEventListener("change", () =>
      this.#updateState({ colour: colorSelect.value, only: null, shade: null }),
    );
    // Hovering over a hit or a topic link, or focusing one, highlights its position on the map.
    for (const eventType of ["pointerover", "focusin"]) {
      document.addEventListener(eventType, (event) => {
        if (findClosest(event, ".map")) return;
        const element = findClosest(event, "[data-x]:not(article)");
        this.documentMap.highlightTarget(element && readTarget(element));
      });
    }
  }
}

function getMapVersion() {
  return getVersion().split(".")[0];
}

/** Splits the `area` parameter, such as "cell:12". @param {URLSearchParams} state */
function parseArea(state) {
  const [type, value = ""] = (state.get("area") ?? "").split(":");
  return { type, value };
}

/** @param {string} text Coordinates as "x,y,x,y,...". @returns {Point[]} */
function parsePolygon(text) {
  const coordinates = text.split(",").map(Number);
  return coordinates.flatMap((x, index) => (index % 2 ? [] : [{ x, y: coordinates[index + 1] }]));
}
