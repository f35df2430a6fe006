// Entry point of the HTML export, which reads its scenes from JSON embedded in the page.
// The export concatenates the modules of this directory, so their top-level names must be unique.

import { appendElement, findElements, formatCount, getElement } from "./dom.js";
import { containsPoint } from "./geometry.js";
import { Legend } from "./legend.js";
import { MapView } from "./map_view.js";

const MAX_LISTED_DOCUMENTS = 200;
const MAX_MARKED_DOCUMENTS = 2000;
const DOCUMENT_SCALE = 170; // the minimum after going to a document

/**
 * @typedef {object} ExportData
 * @property {(Scene & {scale: number})[]} scenes By ascending `scale`, the minimum for each.
 * @property {DocumentPoints & {titles: string[], cells: number[]}} points
 * @property {number} min_point_area Square pixels per document from which points are drawn.
 * @property {number} min_title_area Square pixels per document from which titles are drawn.
 * @property {string[]} [texts] Parallel to `points`.
 */

/** @type {ExportData} */
const exportData = JSON.parse(getElement("script[type='application/json']").textContent ?? "");
const listPanel = getElement("aside");
const searchInput = /** @type {HTMLInputElement} */ (getElement("input"));
// The export has no document ids, so `id` is the index into this array.
const documents = exportData.points.titles.map((title, index) => ({
  x: exportData.points.x[index],
  y: exportData.points.y[index],
  color: exportData.points.colours[index],
  values: exportData.points.values?.[index] ?? 0,
  cell: exportData.points.cells[index],
  id: String(index),
  title,
  lowercaseTitle: title.toLowerCase(),
}));

const mapView = new MapView(getElement(".map"), exportData.scenes[0].shape, "document", {
  onSceneLoad: () => legendView.render(),
  onSelect: selectTarget,
});
/** @type {Legend} */
const legendView = new Legend(getElement(".legend"), mapView, (name) => legendView.render(name));

/** Opens a document, zooms in on a topic label, or lists a cell. @param {Target} target */
function selectTarget(target) {
  if (target.id !== undefined) {
    showDocuments("Document", [documents[Number(target.id)]]);
    listPanel.querySelector("details")?.setAttribute("open", "");
  } else if (!target.hexagon) {
    const { camera } = mapView;
    camera.animateTo({ x: target.x, y: target.y, scale: camera.pose.scale * 2.5 });
  } else {
    const [step, row, col] = target.hexagon;
    const members = documents.filter((doc) => isInHexagon(doc.cell, step, row, col));
    showDocuments(`${formatCount(members.length, "title")} in this hexagon`, members);
  }
}

/**
 * Mirrors `locate_hexagons` in websom.search.areas.
 * @param {number} cell @param {number} step @param {number} row @param {number} col
 */
function isInHexagon(cell, step, row, col) {
  const cols = exportData.scenes[0].shape[1];
  const offset = (row % 2) * Math.min(Math.floor(step / 2), (cols - 1) % step);
  const hexagonCol = Math.max(Math.floor(((cell % cols) - offset) / step), 0);
  return Math.floor(cell / cols / step) === row && hexagonCol === col;
}

/** Centers the map on a listed document, and accents its marker. @param {Point & {id: string, title: string}} doc */
function goToDocument(doc) {
  const { camera } = mapView;
  const others = mapView.markers.filter(({ id }) => id !== doc.id);
  mapView.markers = [
    { ...doc, radius: 7, isAccented: true },
    ...others.map((marker) => ({ ...marker, radius: 4, isAccented: false })),
  ];
  camera.animateTo({ x: doc.x, y: doc.y, scale: Math.max(camera.pose.scale, DOCUMENT_SCALE) });
}

/**
 * Returns the embedded scene for `scale`, with the documents in `box` if they are sparse enough.
 * @param {Box} box @param {number} scale
 * @returns {Promise<Scene>}
 */
async function buildScene(box, scale) {
  const { scenes } = exportData;
  const scene = scenes.findLast((candidate) => candidate.scale <= scale) ?? scenes[0];
  const visibleDocuments = documents.filter((doc) => containsPoint(box, doc));
  const [left, top, right, bottom] = mapView.camera.mapBounds;
  const width = Math.min(box[2], right) - Math.max(box[0], left);
  const height = Math.min(box[3], bottom) - Math.max(box[1], top);
  const areaPerDocument = (width * height * scale ** 2) / visibleDocuments.length;
  if (scene.sheet.step > 1 || areaPerDocument < exportData.min_point_area) return scene;
  /** @type {DocumentPoints} */
  const points = {
    x: visibleDocuments.map(({ x }) => x),
    y: visibleDocuments.map(({ y }) => y),
    colours: visibleDocuments.map(({ color }) => color),
    values: visibleDocuments.map(({ values }) => values),
  };
  if (areaPerDocument >= exportData.min_title_area) {
    points.ids = visibleDocuments.map(({ id }) => id);
    points.titles = visibleDocuments.map(({ title }) => title);
  }
  return { ...scene, points };
}

/**
 * Lists `matches` in the side panel and marks them on the map.
 * @param {string} heading An empty heading hides the panel.
 * @param {typeof documents} matches
 */
function showDocuments(heading, matches) {
  listPanel.replaceChildren();
  listPanel.hidden = !heading;
  const closeButton = appendElement(appendElement(listPanel, "h2", heading), "button", "×");
  closeButton.ariaLabel = "Close the list";
  closeButton.onclick = () => showDocuments("", []);
  for (const doc of matches.slice(0, MAX_LISTED_DOCUMENTS)) appendListItem(doc);
  const omittedCount = matches.length - MAX_LISTED_DOCUMENTS;
  if (omittedCount > 0) {
    appendElement(listPanel, "small", `and ${formatCount(omittedCount, "other")}`);
  }
  const radius = omittedCount > 0 ? 3 : 5;
  mapView.markers = matches.slice(0, MAX_MARKED_DOCUMENTS).map((doc) => ({ ...doc, radius }));
  mapView.requestFrame();
}

/** @param {(typeof documents)[number]} doc */
function appendListItem(doc) {
  const text = exportData.texts?.[Number(doc.id)];
  let item;
  if (text === undefined) {
    item = appendElement(listPanel, "button", doc.title);
    item.onclick = () => goToDocument(doc);
  } else {
    item = appendElement(listPanel, "details");
    appendElement(item, "summary", doc.title).onclick = () => goToDocument(doc);
    appendElement(item, "div", text);
  }
  item.dir = "auto";
  item.onpointerenter = () => mapView.highlightTarget(doc);
  item.onpointerleave = () => mapView.highlightTarget(null);
}

/** Lists the documents whose title contains every word of the search input. */
function searchTitles() {
  const words = searchInput.value.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return showDocuments("", []);
  const matches = documents.filter(({ lowercaseTitle }) =>
    words.every((word) => lowercaseTitle.includes(word)),
  );
  showDocuments(formatCount(matches.length, "title"), matches);
}

mapView.loader.setProvider(buildScene);
searchInput.addEventListener("input", searchTitles);
const [zoomInButton, zoomOutButton] = findElements(".zoom-controls button");
zoomInButton.addEventListener("click", () => mapView.camera.zoomBy(2));
zoomOutButton.addEventListener("click", () => mapView.camera.zoomBy(0.5));
