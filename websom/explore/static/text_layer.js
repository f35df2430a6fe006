// Measures and draws text with collision detection. All coordinates are in screen pixels.

/** @import {Renderer} from "./renderer.js" */
import { formatColor, mixColors } from "./renderer.js";

const LINE_HEIGHT = 1.16; // in ems
const MAX_CACHED_WIDTHS = 20_000;
/** @type {Map<string, number>} Results of measureText, by font and text. */
const textWidthCache = new Map();

/**
 * `contrast` interpolates the text color from the background (0) to the foreground (1).
 * @typedef {{fontSize: number, fontWeight: number, contrast: number}} TextStyle
 */
/** @typedef {TextStyle & {text: string}} TextLine */
/**
 * A candidate position for the top left corner of a text block. Lines are centered by default.
 * @typedef {Point & {align?: "left" | "right"}} TextPosition
 */
/** @typedef {{box: Box, text: string, target: Target}} PlacedText */

/** The text of one frame. Placement is greedy: text that is drawn first has priority. */
export class TextLayer {
  /** @type {PlacedText[]} What has been drawn, for hit testing. */
  placedTexts = [];
  /** @type {Box[]} */
  #occupiedBoxes = [];

  /** @param {Renderer} renderer @param {{width: number, height: number}} viewportSize */
  constructor(renderer, viewportSize) {
    this.renderer = renderer;
    this.viewportSize = viewportSize;
  }

  /** Keeps all later text out of `box`. @param {Box} box */
  reserveBox(box) {
    this.#occupiedBoxes.push(box);
  }

  /** Returns the size of a text block. @param {TextLine[]} lines */
  measureLines(lines) {
    if (textWidthCache.size > MAX_CACHED_WIDTHS) textWidthCache.clear();
    return {
      width: Math.max(...lines.map((line) => this.#measureWidth(line))),
      height: lines.reduce((sum, line) => sum + line.fontSize * LINE_HEIGHT, 0),
    };
  }

  /**
   * Draws a text block at the first of `positions` that has no collision.
   * @param {TextLine[]} lines @param {TextPosition[]} positions
   * @param {Target} target What a hit test on the text returns.
   * @param {number} margin Minimum vertical gap to occupied boxes. The horizontal one is double.
   * @param {string} text The text to record in `placedTexts`.
   * @returns {boolean} Whether the block was drawn.
   */
  placeText(lines, positions, target, margin, text = lines[0].text) {
    const { width, height } = this.measureLines(lines);
    /** @param {Point} position @returns {Box} */
    const getBox = ({ x, y }) => [x, y, x + width, y + height];
    const position = positions.find((candidate) => this.#isBoxFree(getBox(candidate), margin));
    if (!position) return false;
    const box = getBox(position);
    this.reserveBox([box[0] - 4, box[1] - 2, box[2] + 4, box[3] + 2]);
    this.placedTexts.push({ box, text, target });
    this.#drawLines(lines, position, width);
    return true;
  }

  /**
   * Draws each line over a halo in the background color.
   * @param {TextLine[]} lines @param {TextPosition} position @param {number} width
   */
  #drawLines(lines, position, width) {
    const { context, theme } = this.renderer;
    const align = position.align ?? "center";
    const x = position.x + width * { left: 0, center: 0.5, right: 1 }[align];
    context.textAlign = align;
    context.textBaseline = "middle";
    let top = position.y;
    for (const line of lines) {
      const y = top + line.fontSize * 0.6;
      this.#setFont(line);
      context.lineWidth = line.fontSize / 4.5;
      context.strokeStyle = formatColor(theme.background, 0.45 * line.contrast);
      context.strokeText(line.text, x, y);
      context.fillStyle = formatColor(mixColors(theme.background, theme.foreground, line.contrast));
      context.fillText(line.text, x, y);
      top += line.fontSize * LINE_HEIGHT;
    }
  }

  /** @param {TextLine} line */
  #measureWidth(line) {
    const key = `${line.fontWeight} ${line.fontSize} ${line.text}`;
    let width = textWidthCache.get(key);
    if (width === undefined) {
      this.#setFont(line);
      width = this.renderer.context.measureText(line.text).width;
      textWidthCache.set(key, width);
    }
    return width;
  }

  /** @param {TextStyle} style */
  #setFont({ fontSize, fontWeight }) {
    const { context, theme } = this.renderer;
    context.font = `${fontWeight} ${fontSize}px ${theme.font}`;
  }

  /**
   * Whether `box` is inside the viewport and collides with nothing.
   * @param {Box} box @param {number} margin
   */
  #isBoxFree([left, top, right, bottom], margin) {
    const { width, height } = this.viewportSize;
    if (left < 0 || top < 0 || right > width || bottom > height) return false;
    return this.#occupiedBoxes.every(
      (occupied) =>
        left > occupied[2] + 2 * margin ||
        right < occupied[0] - 2 * margin ||
        top > occupied[3] + margin ||
        bottom < occupied[1] - margin,
    );
  }
}
