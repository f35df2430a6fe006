// The 2D camera: the transform between map and screen coordinates, with pan, zoom and animation.

import { clamp, ROW_HEIGHT } from "./geometry.js";

const MAX_SCALE = 2400;
const MAX_OVERVIEW_SCALE = 190;
const ANIMATION_MS = 320;
const ZOOM_CONTROLS_WIDTH = 52; // pixels reserved on each side of a wide viewport

/**
 * The map coordinates of the viewport's center, and the scale in pixels per cell.
 * @typedef {Point & {scale: number}} Pose
 */

export class Camera {
  /** Viewport size in pixels. */
  width = 0;
  height = 0;
  /** @type {Pose | null} Null means the overview pose, which follows the viewport's size. */
  explicitPose = null;
  #animationFrameId = 0;

  /**
   * @param {number[]} shape Rows and columns of the map.
   * @param {() => void} onMove Called after each change of pose.
   */
  constructor(shape, onMove) {
    this.shape = shape;
    this.onMove = onMove;
  }

  /** The extent of the map, in map coordinates. @returns {Box} */
  get mapBounds() {
    const [rows, cols] = this.shape;
    return [-0.5, -0.58, cols - (rows > 1 ? 0 : 0.5), (rows - 1) * ROW_HEIGHT + 0.58];
  }

  /** The pose that fits the full map into the viewport. */
  get overviewPose() {
    const padding = Math.max(Math.min(this.width, this.height) * 0.035, 13);
    const paddingX = this.width > 700 ? ZOOM_CONTROLS_WIDTH : padding;
    const pose = this.#computeFitPose(this.mapBounds, paddingX, padding);
    return { ...pose, scale: Math.min(pose.scale, MAX_OVERVIEW_SCALE) };
  }

  /** The scale that fits the map's height into the viewport. */
  get fitHeightScale() {
    const [, top, , bottom] = this.mapBounds;
    return Math.min((this.height * 0.92) / (bottom - top), MAX_OVERVIEW_SCALE);
  }

  get pose() {
    return this.explicitPose ?? this.overviewPose;
  }

  /**
   * Returns the viewport in map coordinates.
   * @param {number} margin Fraction of the viewport's size to add on each side.
   * @returns {Box}
   */
  getViewport(margin = 0) {
    const { x, y, scale } = this.pose;
    const halfWidth = (this.width / scale) * (0.5 + margin);
    const halfHeight = (this.height / scale) * (0.5 + margin);
    return [x - halfWidth, y - halfHeight, x + halfWidth, y + halfHeight];
  }

  /**
   * Returns the map-to-screen transform of the current pose, precomputed for use in loops.
   * @returns {(point: Point) => Point}
   */
  createProjection() {
    const [left, top] = this.getViewport();
    const { scale } = this.pose;
    return (point) => ({ x: (point.x - left) * scale, y: (point.y - top) * scale });
  }

  /** Converts screen coordinates to map coordinates. @param {Point} pixel */
  unprojectPixel(pixel) {
    const [left, top] = this.getViewport();
    return { x: left + pixel.x / this.pose.scale, y: top + pixel.y / this.pose.scale };
  }

  /**
   * Returns the pose after zooming by `factor` around the pixel `anchor`, or null if that zooms
   * out to the overview.
   * @param {number} factor @param {Point} anchor
   * @returns {Pose | null}
   */
  computeZoomedPose(factor, anchor = { x: this.width / 2, y: this.height / 2 }) {
    const { x, y, scale } = this.pose;
    const newScale = Math.min(scale * factor, MAX_SCALE);
    if (newScale <= this.overviewPose.scale) return null;
    const fixedPoint = this.unprojectPixel(anchor);
    const ratio = scale / newScale;
    return {
      x: fixedPoint.x + (x - fixedPoint.x) * ratio,
      y: fixedPoint.y + (y - fixedPoint.y) * ratio,
      scale: newScale,
    };
  }

  /** Sets the pose and cancels any animation. @param {Pose | null} pose Null for the overview. */
  jumpTo(pose) {
    cancelAnimationFrame(this.#animationFrameId);
    this.explicitPose = pose && this.#clampPose(pose);
    this.onMove();
  }

  /** Moves the map on the screen by (`dx`, `dy`) pixels. @param {number} dx @param {number} dy */
  panBy(dx, dy) {
    const { x, y, scale } = this.pose;
    this.jumpTo({ x: x - dx / scale, y: y - dy / scale, scale });
  }

  /** Animates a zoom around the viewport's center. @param {number} factor */
  zoomBy(factor) {
    this.animateTo(this.computeZoomedPose(factor));
  }

  /** Animates to the pose that fits `box`, at no more than `maxScale`. @param {Box} box */
  fitBox(box, maxScale = MAX_SCALE) {
    const padding = Math.min(this.width, this.height) * 0.1;
    const pose = this.#computeFitPose(box, padding, padding);
    this.centerOn(pose, Math.min(pose.scale, maxScale));
  }

  /**
   * Animates to `point` at `scale`, shifted to minimize the viewport area outside the map.
   * @param {Point} point @param {number} scale
   */
  centerOn(point, scale) {
    if (scale <= this.overviewPose.scale) return this.animateTo(null);
    const [left, top, right, bottom] = this.mapBounds;
    const insetX = Math.min((this.width * 0.46) / scale, (right - left) / 2);
    const insetY = Math.min((this.height * 0.46) / scale, (bottom - top) / 2);
    this.animateTo({
      x: clamp(point.x, left + insetX, right - insetX),
      y: clamp(point.y, top + insetY, bottom - insetY),
      scale,
    });
  }

  /** Animates with cubic ease-out. @param {Pose | null} pose Null for the overview. */
  animateTo(pose) {
    const start = this.pose;
    const end = pose ? this.#clampPose(pose) : this.overviewPose;
    const startTime = performance.now();
    const duration = matchMedia("(prefers-reduced-motion: reduce)").matches ? 0 : ANIMATION_MS;
    const advanceFrame = () => {
      const elapsed = performance.now() - startTime;
      if (elapsed >= duration) return this.jumpTo(pose);
      /** @param {number} from @param {number} to */
      const interpolate = (from, to) => to + (from - to) * (1 - elapsed / duration) ** 3;
      const scale = 1 / interpolate(1 / start.scale, 1 / end.scale);
      this.jumpTo({ x: interpolate(start.x, end.x), y: interpolate(start.y, end.y), scale });
      this.#animationFrameId = requestAnimationFrame(advanceFrame);
    };
    advanceFrame();
  }

  /** @param {Box} box @param {number} paddingX @param {number} paddingY @returns {Pose} */
  #computeFitPose([left, top, right, bottom], paddingX, paddingY) {
    const scaleX = (this.width - 2 * paddingX) / (right - left);
    const scaleY = (this.height - 2 * paddingY) / (bottom - top);
    const scale = Math.max(Math.min(scaleX, scaleY), 0.01);
    return { x: (left + right) / 2, y: (top + bottom) / 2, scale };
  }

  /** Keeps the viewport's center on the map, and the scale in range. @param {Pose} pose */
  #clampPose({ x, y, scale }) {
    const [left, top, right, bottom] = this.mapBounds;
    return {
      x: clamp(x, left, right),
      y: clamp(y, top, bottom),
      scale: clamp(scale, this.overviewPose.scale, MAX_SCALE),
    };
  }
}
