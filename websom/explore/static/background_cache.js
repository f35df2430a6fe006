// A bitmap cache of the background layer: hexagons, borders and document points. Thousands of
// hexagons are too slow to draw in every frame, so while the camera moves the last bitmap is
// copied, and only the newly exposed strips at its edges are drawn.

/** @import {Renderer} from "./renderer.js" */
import { clamp } from "./geometry.js";

const MAX_MAGNIFICATION = 1.3;
const MIN_CACHED_FRACTION = 0.6; // of the viewport's area

export class BackgroundCache {
  #bitmap = document.createElement("canvas");
  /** @type {{viewport: Box, scale: number, key: unknown[]} | null} What the bitmap shows. */
  #entry = null;

  /**
   * Draws the background from the cache if possible. Otherwise draws it in full and caches it.
   * @param {Renderer} renderer
   * @param {unknown[]} key All inputs of `drawLayer` except the camera, compared by identity.
   * @param {boolean} isMoving A stationary camera always gets a full redraw.
   * @param {() => void} drawLayer Draws the part of the background in `renderer.viewport`.
   */
  drawBackground(renderer, key, isMoving, drawLayer) {
    const { canvas } = renderer.context;
    const isSameKey = this.#entry?.key.every((value, index) => value === key[index]);
    if (isMoving && isSameKey && this.#drawFromCache(renderer, drawLayer)) return;
    drawLayer();
    Object.assign(this.#bitmap, { width: canvas.width, height: canvas.height });
    this.#bitmap.getContext("2d")?.drawImage(canvas, 0, 0);
    this.#entry = { viewport: renderer.viewport, scale: renderer.scale, key };
  }

  /**
   * Returns false, and draws nothing, if the bitmap is too blurry or covers too little.
   * @param {Renderer} renderer @param {() => void} drawLayer
   */
  #drawFromCache(renderer, drawLayer) {
    if (!this.#entry) return false;
    const { context, viewport, scale } = renderer;
    const magnification = scale / this.#entry.scale;
    const { width, height } = context.canvas;
    const devicePixelsPerCell = width / (viewport[2] - viewport[0]);
    // The bitmap's destination rectangle, and its intersection with the canvas, in device pixels.
    const x = Math.round((this.#entry.viewport[0] - viewport[0]) * devicePixelsPerCell);
    const y = Math.round((this.#entry.viewport[1] - viewport[1]) * devicePixelsPerCell);
    const scaledWidth = this.#bitmap.width * magnification;
    const scaledHeight = this.#bitmap.height * magnification;
    const [left, right] = [x, Math.floor(x + scaledWidth)].map((edge) => clamp(edge, 0, width));
    const [top, bottom] = [y, Math.floor(y + scaledHeight)].map((edge) => clamp(edge, 0, height));
    const cachedFraction = ((right - left) * (bottom - top)) / (width * height);
    if (magnification > MAX_MAGNIFICATION || cachedFraction < MIN_CACHED_FRACTION) return false;

    const transform = context.getTransform();
    context.resetTransform();
    context.drawImage(this.#bitmap, x, y, scaledWidth, scaledHeight);
    const exposedStrips = [
      [0, 0, width, top],
      [0, bottom, width, height],
      [0, top, left, bottom],
      [right, top, width, bottom],
    ];
    for (const strip of exposedStrips) {
      const [stripWidth, stripHeight] = [strip[2] - strip[0], strip[3] - strip[1]];
      if (!stripWidth || !stripHeight) continue;
      context.save();
      context.beginPath();
      context.rect(strip[0], strip[1], stripWidth, stripHeight);
      context.clip();
      context.setTransform(transform);
      renderer.viewport = /** @type {Box} */ (
        strip.map((edge, side) => viewport[side % 2] + edge / devicePixelsPerCell)
      );
      drawLayer();
      context.restore();
    }
    renderer.viewport = viewport;
    context.setTransform(transform);
    return true;
  }
}
