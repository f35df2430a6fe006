// Translates pointer, wheel and keyboard events on a map into camera moves and gesture callbacks.

/** @import {Camera} from "./camera.js" */
import { clamp, computeDistance } from "./geometry.js";

const DRAG_THRESHOLD_PIXELS = 5;
const KEY_PAN_PIXELS = 70;
/** @type {Record<string, number[]>} */
const KEY_PAN_DIRECTIONS = {
  ArrowLeft: [1, 0],
  ArrowRight: [-1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};
/** @type {Record<string, number>} A factor of 0 zooms out to the overview. */
const KEY_ZOOM_FACTORS = { "+": 1.6, "=": 1.6, "-": 1 / 1.6, 0: 0 };

/**
 * @typedef {object} GestureHandlers
 * @property {(pixel: Point | null) => void} onHover Null when the pointer leaves or the map moves.
 * @property {(pixel: Point) => void} onTap
 * @property {(event: PointerEvent) => boolean} shouldStartLasso
 * @property {(pixels: Point[], isFinished: boolean) => void} onLasso A canceled lasso finishes
 *   with no pixels.
 */

/**
 * Adds the listeners for pan, pinch, wheel zoom, tap, hover, lasso and keys to `element`.
 * @param {HTMLElement} element @param {Camera} camera @param {GestureHandlers} handlers
 */
export function addGestureListeners(element, camera, handlers) {
  /** @type {Map<number, Point>} The last position of each pressed pointer, by pointer id. */
  const activePointers = new Map();
  /** @type {Point[] | null} */
  let lassoPixels = null;
  /** @type {Point | null} The start of the press, until it becomes a drag or a pinch. */
  let tapStart = null;

  const getEventPixel = (/** @type {MouseEvent} */ event) => {
    const { left, top } = element.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  };

  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    activePointers.set(event.pointerId, getEventPixel(event));
    tapStart = activePointers.size === 1 ? getEventPixel(event) : null;
    if (lassoPixels) handlers.onLasso([], true);
    lassoPixels = tapStart && handlers.shouldStartLasso(event) ? [tapStart] : null;
  });

  element.addEventListener("pointermove", (event) => {
    const current = getEventPixel(event);
    const previous = activePointers.get(event.pointerId);
    if (!previous) return handlers.onHover(current);
    if (tapStart && computeDistance(current, tapStart) < DRAG_THRESHOLD_PIXELS) return;
    tapStart = null;
    handlers.onHover(null);
    const otherPointer = [...activePointers.values()].find((pixel) => pixel !== previous);
    activePointers.set(event.pointerId, current);
    if (lassoPixels) {
      lassoPixels.push(current);
      handlers.onLasso(lassoPixels, false);
    } else if (otherPointer) {
      applyPinch(camera, previous, current, otherPointer);
    } else {
      camera.panBy(current.x - previous.x, current.y - previous.y);
    }
  });

  const releasePointer = (/** @type {PointerEvent} */ event) => {
    if (!activePointers.delete(event.pointerId)) return;
    const isCanceled = event.type === "pointercancel";
    if (lassoPixels) handlers.onLasso(isCanceled ? [] : lassoPixels, true);
    else if (tapStart && !isCanceled) handlers.onTap(tapStart);
    lassoPixels = tapStart = null;
  };
  element.addEventListener("pointerup", releasePointer);
  element.addEventListener("pointercancel", releasePointer);
  element.addEventListener("pointerleave", () => handlers.onHover(null));
  // Despite touch-action, Chromium treats a fast swipe as a fling, which consumes the next tap.
  element.addEventListener("touchmove", (event) => event.preventDefault(), { passive: false });

  element.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      // A touchpad pinch arrives as a wheel event with ctrlKey set and a much smaller deltaY.
      const deltaPixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 5 : 1);
      const factor = Math.exp(-clamp(deltaPixels, -240, 240) / 420);
      handlers.onHover(null);
      camera.jumpTo(camera.computeZoomedPose(factor, getEventPixel(event)));
    },
    { passive: false },
  );

  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in KEY_PAN_DIRECTIONS) {
      const [dx, dy] = KEY_PAN_DIRECTIONS[event.key];
      camera.panBy(dx * KEY_PAN_PIXELS, dy * KEY_PAN_PIXELS);
    } else if (event.key in KEY_ZOOM_FACTORS) {
      camera.zoomBy(KEY_ZOOM_FACTORS[event.key]);
    } else if (event.key === "Enter") {
      handlers.onTap({ x: camera.width / 2, y: camera.height / 2 });
    } else {
      return;
    }
    event.preventDefault();
  });
}

/**
 * Pans and zooms for a pinch in which one pointer moved from `previous` to `current`.
 * @param {Camera} camera @param {Point} previous @param {Point} current @param {Point} stationary
 */
function applyPinch(camera, previous, current, stationary) {
  camera.panBy((current.x - previous.x) / 2, (current.y - previous.y) / 2);
  const midpoint = { x: (current.x + stationary.x) / 2, y: (current.y + stationary.y) / 2 };
  const previousSpan = computeDistance(previous, stationary) || 1;
  const factor = computeDistance(current, stationary) / previousSpan;
  camera.jumpTo(camera.computeZoomedPose(factor, midpoint));
}
