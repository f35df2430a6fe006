// The interactive map widget. It connects the camera, scene loader, renderer and gestures, and
// implements hit testing and the tooltip. Hover highlights are drawn on a second, overlay canvas,
// so that pointer moves do not redraw the map.

/** @import {PlacedText} from "./text_layer.js" */
import { BackgroundCache } from "./background_cache.js";
import { Camera } from "./camera.js";
import { appendElement, formatCount } from "./dom.js";
import {
  computeDistance,
  containsPoint,
  findHexagon,
  findHexagonIndex,
  findTopicLevel,
} from "./geometry.js";
import { addGestureListeners } from "./gestures.js";
import { LabelLayout } from "./label_layout.js";
import { Renderer, readTheme } from "./renderer.js";
import { SceneLoader } from "./scene_loader.js";

const KEYBOARD_HELP = "Arrow keys pan, plus and minus zoom, Enter picks the middle.";
const MOVE_END_DELAY_MS = 120;
const POINT_HIT_RADIUS = 7; // pixels
const MAX_LASSO_VERTICES = 60;
const MAX_DISPLACED_MARKERS = 60;
const MAX_MARKER_DISPLACEMENT = 36; // pixels
/** Candidate displacements of a marker, in pixels: a golden-angle spiral, nearest first. */
const MARKER_DISPLACEMENTS = Array.from({ length: 200 }, (_, index) => {
  const radius = MAX_MARKER_DISPLACEMENT * Math.sqrt(index / 200);
  return { x: radius * Math.cos(index * 2.4), y: radius * Math.sin(index * 2.4) };
});

/**
 * Moves each marker to the nearest position without overlap, because hits often share a cell.
 * @param {Marker[]} markers @param {Camera} camera
 */
function separateMarkers(markers, { mapBounds, pose: { scale } }) {
  /** @type {Marker[]} */
  const separated = [];
  for (const marker of markers.slice(0, MAX_DISPLACED_MARKERS)) {
    const candidates = MARKER_DISPLACEMENTS.map(({ x, y }) => ({
      x: marker.x + x / scale,
      y: marker.y + y / scale,
    }));
    const neighbors = separated.filter(
      (other) => computeDistance(other, marker) * scale < 2 * MAX_MARKER_DISPLACEMENT,
    );
    const isFree = (/** @type {Point} */ position) =>
      containsPoint(mapBounds, position) &&
      neighbors.every(
        (other) => computeDistance(other, position) * scale >= other.radius + marker.radius,
      );
    separated.push({ ...marker, ...candidates.find(isFree) });
  }
  return [...separated, ...markers.slice(MAX_DISPLACED_MARKERS)];
}

/**
 * @typedef {object} MapListeners
 * @property {(target: Target) => void} [onSelect] A click, a tap or the Enter key.
 * @property {(target: Target | null) => void} [onHover]
 * @property {(vertices: Point[]) => void} [onLasso] Without it, the map has no lasso.
 * @property {() => void} [onMove]
 * @property {() => void} [onSceneLoad]
 */

export class MapView {
  /** @type {Marker[]} In descending priority. */
  markers = [];
  /** @type {Marker[]} `markers` as drawn in the last frame, displaced to avoid overlap. */
  placedMarkers = [];
  /** @type {PlacedText[]} The text drawn in the last frame. */
  placedTexts = [];
  /** @type {Point[]} The polygon of the selected lasso area. */
  selectionPolygon = [];
  /** @type {number | null} If set, the only palette index that is drawn in color. */
  isolatedColor = null;
  /** Whether a drag draws a lasso instead of panning. */
  isLassoMode = false;
  /** @type {Target | null} */
  #highlightedTarget = null;
  /** @type {Point[]} The lasso that is being drawn. */
  #pendingLasso = [];
  #backgroundCache = new BackgroundCache();
  #animationFrameId = 0;
  #moveEndTimerId = 0;

  /**
   * @param {HTMLElement} container An empty element of class `map`.
   * @param {number[]} shape Rows and columns of the map.
   * @param {string} itemNoun What the cells contain: "document" or "word".
   * @param {MapListeners} listeners
   */
  constructor(container, shape, itemNoun, listeners) {
    this.container = container;
    this.itemNoun = itemNoun;
    this.canvas = appendElement(container, "canvas");
    this.overlayCanvas = appendElement(container, "canvas");
    this.tooltip = appendElement(container, "div");
    this.tooltip.className = "tooltip";
    const errorMessage = appendElement(container, "p");
    errorMessage.role = "alert";
    container.tabIndex = 0;
    container.role = "application";
    container.ariaLabel = `Map of ${itemNoun}s. ${KEYBOARD_HELP}`;
    this.camera = new Camera(shape, () => {
      this.#handleCameraMove();
      listeners.onMove?.();
    });
    this.loader = new SceneLoader(this.camera, (error) => {
      errorMessage.textContent = error instanceof Error ? error.message : "";
      if (this.scene) listeners.onSceneLoad?.();
      this.requestFrame();
    });
    this.#connectGestures(listeners);
    this.updateViewportSize();
    new ResizeObserver(() => {
      this.updateViewportSize();
      this.drawFrame();
      this.loader.reloadIfStale();
    }).observe(container);
    const colorScheme = matchMedia("(prefers-color-scheme: dark)");
    colorScheme.addEventListener("change", () => this.requestFrame());
  }

  get scene() {
    return this.loader.detail?.scene;
  }

  /** Whether the camera moved within the last MOVE_END_DELAY_MS. */
  get isMoving() {
    return this.#moveEndTimerId !== 0;
  }

  /** Copies the container's size to the camera. */
  updateViewportSize() {
    this.camera.width = this.container.clientWidth;
    this.camera.height = this.container.clientHeight;
  }

  /** Schedules `drawFrame` for the next animation frame. Repeated calls are coalesced. */
  requestFrame() {
    this.#animationFrameId ||= requestAnimationFrame(() => this.drawFrame());
  }

  /** Draws the map synchronously. Does nothing while it is hidden or has no scene. */
  drawFrame() {
    cancelAnimationFrame(this.#animationFrameId);
    this.#animationFrameId = 0;
    const { camera } = this;
    const { detail } = this.loader;
    if (!detail || !camera.width) return;
    const renderer = new Renderer(this.canvas, camera, readTheme(this.container));
    const cacheKey = [detail.scene, this.isolatedColor, renderer.theme.isDark];
    this.#backgroundCache.drawBackground(renderer, cacheKey, this.isMoving, () =>
      this.#drawBackgroundLayer(renderer, detail),
    );
    if (this.selectionPolygon.length) renderer.drawPolygon(this.selectionPolygon);
    this.placedMarkers = separateMarkers(this.markers, camera);
    renderer.drawMarkers(this.placedMarkers);
    this.placedTexts = new LabelLayout(renderer, camera).drawText(detail.scene, this.placedMarkers);
    this.#drawOverlay();
    this.container.dataset.drawn = camera.explicitPose ? "detail" : "overview";
  }

  /**
   * Outlines `target` on the overlay.
   * @param {Target | null} target Null clears the highlight.
   * @param {Point | null} pointerPixel If given, the target's tooltip is shown next to it.
   */
  highlightTarget(target, pointerPixel = null) {
    const { tooltip, camera } = this;
    this.#highlightedTarget = target;
    this.#drawOverlay();
    this.container.classList.toggle("clickable", Boolean(target && target.cell === undefined));
    tooltip.replaceChildren();
    if (!pointerPixel || !(target?.title || target?.subtitle)) return;
    appendElement(tooltip, "b", target.title).dir = "auto";
    appendElement(tooltip, "span", target.subtitle);
    const left = Math.min(pointerPixel.x + 14, camera.width - tooltip.offsetWidth - 6);
    const fitsBelow = pointerPixel.y + 18 + tooltip.offsetHeight < camera.height;
    const top = fitsBelow ? pointerPixel.y + 18 : pointerPixel.y - tooltip.offsetHeight - 12;
    tooltip.style.translate = `${left}px ${top}px`;
  }

  /** @param {MapListeners} listeners */
  #connectGestures({ onHover, onSelect, onLasso }) {
    addGestureListeners(this.container, this.camera, {
      onHover: (pixel) => {
        const target = pixel && this.#findTarget(pixel);
        this.highlightTarget(target, pixel);
        onHover?.(target);
      },
      onTap: (pixel) => {
        const target = this.#findTarget(pixel);
        if (target) onSelect?.(target);
      },
      shouldStartLasso: (event) => Boolean(onLasso) && (this.isLassoMode || event.shiftKey),
      onLasso: (pixels, isFinished) => {
        const stride = isFinished ? Math.ceil(pixels.length / MAX_LASSO_VERTICES) : 1;
        const vertices = pixels
          .filter((_, index) => index % stride === 0)
          .map((pixel) => this.camera.unprojectPixel(pixel));
        this.#pendingLasso = isFinished ? [] : vertices;
        this.#drawOverlay();
        if (isFinished && vertices.length > 2) onLasso?.(vertices);
      },
    });
  }

  /**
   * Hit-tests markers, text, document points and cells, in that order.
   * @param {Point} pixel
   * @returns {Target | null}
   */
  #findTarget(pixel) {
    const position = this.camera.unprojectPixel(pixel);
    const { scale } = this.camera.pose;
    const marker = this.placedMarkers.find(
      (candidate) => computeDistance(position, candidate) * scale <= candidate.radius + 1,
    );
    if (marker) return marker;
    const text = this.placedTexts.find(({ box }) => containsPoint(box, pixel));
    if (text) return text.target;
    if (!this.scene) return null;
    return this.#findDocument(this.scene, position) ?? this.#findCell(this.scene, position);
  }

  /**
   * Returns the document nearest to `position`, if it is within POINT_HIT_RADIUS.
   * @param {Scene} scene @param {Point} position
   * @returns {Target | null}
   */
  #findDocument({ points }, position) {
    if (!points?.ids?.length) return null;
    const distances = points.x.map((x, index) =>
      computeDistance(position, { x, y: points.y[index] }),
    );
    const nearest = distances.reduce(
      (best, distance, index) => (distance < distances[best] ? index : best),
      0,
    );
    if (distances[nearest] * this.camera.pose.scale > POINT_HIT_RADIUS) return null;
    const id = points.ids[nearest];
    const title = points.titles?.[nearest] || id;
    return { x: points.x[nearest], y: points.y[nearest], id, title };
  }

  /**
   * Returns the cell that contains `position`, or null outside the map.
   * @param {Scene} scene @param {Point} position
   * @returns {Target | null}
   */
  #findCell({ sheet: grid, labels, shape: [rows, cols], legend }, position) {
    const [row, col] = findHexagon(position);
    if (row < 0 || col < 0 || row >= rows || col >= cols) return null;
    const index = findHexagonIndex(grid, position);
    if (index < 0) return null;
    const title = labels.find(({ topic }) => topic === (grid.regions?.[index] ?? -1))?.text;
    const legendEntry = legend.find(({ colour }) => colour === grid.colours[index]);
    // A tap replaces the area, so it lists the documents outside the current one too.
    const count = (grid.counts[index] ?? 0) + (grid.outside?.[index] ?? 0);
    let subtitle = formatCount(count, this.itemNoun);
    if (legendEntry) subtitle += ` · ${grid.value_counts?.[index]} with ${legendEntry.name}`;
    const hexagon = [grid.step, ...findHexagon(position, grid.step)];
    return { ...position, cell: row * cols + col, hexagon, title, subtitle };
  }

  /** @param {Renderer} renderer @param {{scene: Scene, box: Box}} detail */
  #drawBackgroundLayer(renderer, { scene, box }) {
    const { overview, coversViewport } = this.loader;
    if (!coversViewport && overview) {
      renderer.drawHexagons(overview, this.isolatedColor);
      renderer.clearBox(box);
    }
    renderer.drawHexagons(scene, this.isolatedColor);
    renderer.drawBorders(scene.sheet, !scene.legend.length);
    if (scene.points) renderer.drawPoints(scene.points, scene.palette, this.isolatedColor);
  }

  /** Draws from the background cache now, and in full once the camera has stopped. */
  #handleCameraMove() {
    clearTimeout(this.#moveEndTimerId);
    this.#moveEndTimerId = setTimeout(() => {
      this.#moveEndTimerId = 0;
      this.requestFrame();
    }, MOVE_END_DELAY_MS);
    this.requestFrame();
    this.loader.reloadIfStale();
  }

  #drawOverlay() {
    const grid = this.scene?.sheet;
    if (!grid || !this.camera.width) return;
    const renderer = new Renderer(this.overlayCanvas, this.camera, readTheme(this.container));
    if (this.#pendingLasso.length) renderer.drawPolygon(this.#pendingLasso);
    const target = this.#highlightedTarget;
    if (!target || target.word) return;
    const topicId = target.topic ?? -1;
    const topicIds = findTopicLevel(grid, topicId);
    if (topicIds) {
      renderer.drawOutline(grid, topicIds, topicId);
    } else if (target.cell !== undefined) {
      renderer.drawHexagonOutline(target, grid.step);
    } else {
      const marker = this.placedMarkers.find(({ id }) => id !== undefined && id === target.id);
      renderer.drawHighlightRing(marker ?? target, (marker?.radius ?? 4) + 3);
    }
  }
}
