// Greedy label placement. For each topic label, word and document title this module generates
// line breaks and candidate positions in order of preference; TextLayer takes the first that fits.

/** @import {Camera} from "./camera.js" */
/** @import {Renderer} from "./renderer.js" */
/** @import {TextLine, TextPosition, TextStyle} from "./text_layer.js" */
import {
  clamp,
  computeDistance,
  containsPoint,
  findHexagonIndex,
  findTopicLevel,
} from "./geometry.js";
import { TextLayer } from "./text_layer.js";

const PHRASE_SEPARATOR = ", "; // between the phrases of a topic label
const MAX_TITLE_WIDTH = 180; // pixels per line
const MAX_PHRASE_WIDTH_EMS = 8.5; // the first phrase of a label wraps beyond this width
const MAX_SUBTITLE_WIDTH_EMS = 14;
const MIN_DUPLICATE_DISTANCE = 320; // pixels between two labels that share a phrase
const MIN_AREA_PER_TITLED_POINT = 2200; // square pixels
const LINE_BREAK_CHARACTERS = " ./-_";
const MAX_RESERVED_MARKERS = 200;
const MAX_TITLED_MARKERS = 30;
const MARKER_TITLE_STYLE = { fontSize: 12, fontWeight: 600, contrast: 1 };
const POINT_TITLE_STYLE = { fontSize: 11.5, fontWeight: 450, contrast: 0.85 };
const MINOR_LABEL_STYLE = { fontSize: 11.5, fontWeight: 500, contrast: 0.82 };

/** Candidate offsets of a label from its anchor, in ems: a 7 x 9 lattice, nearest first. */
const LABEL_OFFSETS = Array.from({ length: 63 }, (_, index) => ({
  x: (Math.floor(index / 9) - 3) * 1.5,
  y: (index % 9) - 4,
})).sort((a, b) => Math.hypot(a.x, a.y) - Math.hypot(b.x, b.y));
const MINOR_LABEL_OFFSETS = LABEL_OFFSETS.slice(0, 15);

// Containment constraints, strictest first. Each lists the fractions of a label's width at which
// the label must lie inside its topic's region. A major label finally accepts any position.
const MINOR_LABEL_CONSTRAINTS = [[0.12, 0.5, 0.88], [0.5]];
const MAJOR_LABEL_CONSTRAINTS = [...MINOR_LABEL_CONSTRAINTS, []];

/** @typedef {Point & {id: string, title: string, radius: number}} TitledPoint */

/** Lays out and draws the text of one frame. */
export class LabelLayout {
  #renderer;
  #camera;
  #textLayer;
  /** @type {Box} The visible part of the map, in screen coordinates. */
  #labelBounds;
  #majorFontSize;

  /** @param {Renderer} renderer @param {Camera} camera */
  constructor(renderer, camera) {
    const { width, height, mapBounds } = camera;
    this.#renderer = renderer;
    this.#camera = camera;
    const topLeft = renderer.projectPoint({ x: mapBounds[0], y: mapBounds[1] });
    const bottomRight = renderer.projectPoint({ x: mapBounds[2], y: mapBounds[3] });
    this.#labelBounds = [
      Math.max(topLeft.x, 0) + 3,
      Math.max(topLeft.y, 0) + 2,
      Math.min(bottomRight.x, width) - 3,
      Math.min(bottomRight.y, height) - 2,
    ];
    const mapSize = Math.min((bottomRight.x - topLeft.x) / 1.2, height);
    this.#majorFontSize = clamp(Math.round(13 + mapSize / 39) / 2, 11, 16.5);
    this.#textLayer = new TextLayer(renderer, camera);
    const zoomControlsHeight = width < 500 ? 74 : 140;
    this.#textLayer.reserveBox([width - 44, height - zoomControlsHeight, width, height]);
  }

  /**
   * Draws all text, in descending priority.
   * @param {Scene} scene @param {Marker[]} markers At the positions where they were drawn.
   * @returns The text that was drawn, for hit testing.
   */
  drawText(scene, markers) {
    for (const marker of markers.slice(0, MAX_RESERVED_MARKERS)) {
      this.#reserveSquare(marker, marker.radius);
    }
    this.#drawMarkerWords(markers);
    const titledPoints = this.#selectTitledPoints(scene.points);
    for (const point of titledPoints) this.#reserveSquare(point, 1);
    if (scene.points?.ids) {
      for (const marker of markers.slice(0, MAX_TITLED_MARKERS)) {
        this.#drawTitle(marker, MARKER_TITLE_STYLE);
      }
    }
    for (const label of scene.labels) {
      if (!containsPoint(this.#renderer.viewport, label)) continue;
      if (label.topic === undefined) this.#drawWordLabel(label, markers.length > 0);
      else if (!this.#isDuplicateLabel(label))
        this.#drawTopicLabel(label, label.topic, scene.sheet);
    }
    const markerIds = new Set(markers.map((marker) => marker.id));
    for (const point of titledPoints) {
      if (!markerIds.has(point.id) && this.#drawTitle(point, POINT_TITLE_STYLE)) {
        this.#renderer.drawPointOutline(point, point.radius);
      }
    }
    return this.#textLayer.placedTexts;
  }

  /** @param {Point} center In map coordinates. @param {number} radius In pixels. */
  #reserveSquare(center, radius) {
    const { x, y } = this.#renderer.projectPoint(center);
    this.#textLayer.reserveBox([x - radius, y - radius, x + radius, y + radius]);
  }

  /** Draws each distinct word of the fingerprint markers once. @param {Marker[]} markers */
  #drawMarkerWords(markers) {
    for (const marker of markers) {
      if (!marker.word || marker.isWordHidden) continue;
      if (this.#textLayer.placedTexts.some(({ target }) => target.word === marker.word)) continue;
      const fontSize = Math.min(10.5 + marker.radius / 2.5, 15);
      this.#drawBeside(marker, [{ text: marker.word, fontSize, fontWeight: 650, contrast: 1 }]);
    }
  }

  /**
   * Returns the visible document points, or none if they are too dense for titles.
   * @param {DocumentPoints | undefined} points
   * @returns {TitledPoint[]}
   */
  #selectTitledPoints(points) {
    if (!points?.ids) return [];
    const { x, y, ids, titles = [] } = points;
    const radius = this.#renderer.getPointRadius(points);
    const visiblePoints = ids
      .map((id, index) => ({ x: x[index], y: y[index], id, title: titles[index], radius }))
      .filter((point) => containsPoint(this.#renderer.viewport, point));
    const maxCount = (this.#camera.width * this.#camera.height) / MIN_AREA_PER_TITLED_POINT;
    return visiblePoints.length > maxCount ? [] : visiblePoints;
  }

  /**
   * Whether a nearby topic label already shows the first phrase of `label`. A major label is
   * compared with first phrases only, a minor label with all phrases.
   * @param {Label} label
   */
  #isDuplicateLabel(label) {
    const [firstPhrase] = label.text.toLowerCase().split(PHRASE_SEPARATOR);
    const phraseLimit = label.rank === 0 ? 1 : 9;
    return this.#textLayer.placedTexts.some(
      ({ text, target }) =>
        target.topic !== undefined &&
        text.toLowerCase().split(PHRASE_SEPARATOR, phraseLimit).includes(firstPhrase) &&
        computeDistance(label, target) * this.#renderer.scale < MIN_DUPLICATE_DISTANCE,
    );
  }

  /** Draws a word of the word map at its anchor. @param {Label} label @param {boolean} isDimmed */
  #drawWordLabel(label, isDimmed) {
    const contrast = isDimmed ? 0.78 : 0.9;
    const lines = [{ text: label.text, fontSize: 12, fontWeight: 450, contrast }];
    const positions = this.#computeLabelPositions(label, lines, LABEL_OFFSETS.slice(0, 1));
    this.#textLayer.placeText(lines, positions, { ...label, word: label.text }, 1);
  }

  /** @param {Label} label @param {number} topicId @param {ViewportGrid} grid */
  #drawTopicLabel(label, topicId, grid) {
    const isMajor = label.rank === 0;
    const offsets = isMajor ? LABEL_OFFSETS : MINOR_LABEL_OFFSETS;
    const margin = isMajor ? 2 : 6;
    const variants = this.#formatTopicLabel(label.text, isMajor);
    const topicIds = findTopicLevel(grid, topicId) ?? [];
    const isInRegion = (/** @type {Point} */ pixel) =>
      topicIds[findHexagonIndex(grid, this.#camera.unprojectPixel(pixel))] === topicId;
    for (const fractions of isMajor ? MAJOR_LABEL_CONSTRAINTS : MINOR_LABEL_CONSTRAINTS) {
      for (const { lines, text } of variants) {
        const { width, height } = this.#textLayer.measureLines(lines);
        const positions = this.#computeLabelPositions(label, lines, offsets).filter(({ x, y }) =>
          fractions.every((fraction) => isInRegion({ x: x + width * fraction, y: y + height / 2 })),
        );
        if (this.#textLayer.placeText(lines, positions, label, margin, text)) return;
      }
    }
  }

  /**
   * Returns the variants of a topic label, preferred first: with as many further phrases as fit on
   * one short line, then with fewer.
   * @param {string} text @param {boolean} isMajor
   * @returns {{lines: TextLine[], text: string}[]}
   */
  #formatTopicLabel(text, isMajor) {
    const [firstPhrase, ...otherPhrases] = text.split(PHRASE_SEPARATOR);
    const fontSize = this.#majorFontSize;
    const style = isMajor ? { fontSize, fontWeight: 650, contrast: 1 } : MINOR_LABEL_STYLE;
    const lines = this.#wrapPhrase(firstPhrase, style);
    const variants = [{ lines, text: firstPhrase }];
    if (!isMajor || fontSize <= 12) return variants;
    for (let count = 1; count <= otherPhrases.length; count++) {
      const subtitle = {
        text: otherPhrases.slice(0, count).join(PHRASE_SEPARATOR),
        fontSize: Math.max(fontSize * 0.76, 10),
        fontWeight: 500,
        contrast: 0.84,
      };
      const { width } = this.#textLayer.measureLines([subtitle]);
      if (count > 1 && width > MAX_SUBTITLE_WIDTH_EMS * subtitle.fontSize) break;
      const shownText = firstPhrase + PHRASE_SEPARATOR + subtitle.text;
      variants.unshift({ lines: [...lines, subtitle], text: shownText });
    }
    return variants;
  }

  /**
   * Breaks a wide phrase at the space that is nearest to its middle.
   * @param {string} phrase @param {TextStyle} style
   * @returns {TextLine[]}
   */
  #wrapPhrase(phrase, style) {
    const { width } = this.#textLayer.measureLines([{ ...style, text: phrase }]);
    const getImbalance = (/** @type {number} */ index) => Math.abs(index - phrase.length / 2);
    const [breakIndex] = [...phrase.matchAll(/ /g)]
      .map(({ index }) => index)
      .sort((a, b) => getImbalance(a) - getImbalance(b));
    const isWide = breakIndex && width > MAX_PHRASE_WIDTH_EMS * style.fontSize;
    const texts = isWide ? [phrase.slice(0, breakIndex), phrase.slice(breakIndex + 1)] : [phrase];
    return texts.map((text) => ({ ...style, text }));
  }

  /**
   * Draws a document's title. A long title takes two lines if they fit, and is truncated.
   * @param {Marker} marker @param {TextStyle} style
   * @returns {boolean} Whether the title was drawn.
   */
  #drawTitle(marker, style) {
    if (!containsPoint(this.#renderer.viewport, marker)) return false;
    const fullLine = { ...style, text: marker.title || marker.id || "" };
    const characters = [...fullLine.text];
    const { width } = this.#textLayer.measureLines([fullLine]);
    if (width <= MAX_TITLE_WIDTH) return this.#drawBeside(marker, [fullLine]);
    const maxLength = Math.floor((characters.length * MAX_TITLE_WIDTH) / width);
    const createLine = (/** @type {string[]} */ part) => ({
      ...style,
      text: truncateText(part, maxLength),
    });
    const breakIndex = characters.findLastIndex(
      (character, index) => index < maxLength && LINE_BREAK_CHARACTERS.includes(character),
    );
    const halves = [characters.slice(0, breakIndex + 1), characters.slice(breakIndex + 1)];
    return (
      (breakIndex > maxLength / 2 && this.#drawBeside(marker, halves.map(createLine))) ||
      this.#drawBeside(marker, [createLine(characters)])
    );
  }

  /**
   * Returns the positions that center `lines` at each offset from `anchor`, clamped to the map.
   * @param {Point} anchor In map coordinates.
   * @param {TextLine[]} lines
   * @param {Point[]} offsets In ems of the first line.
   */
  #computeLabelPositions(anchor, lines, offsets) {
    const { x, y } = this.#renderer.projectPoint(anchor);
    const { width, height } = this.#textLayer.measureLines(lines);
    const { fontSize } = lines[0];
    const [left, top, right, bottom] = this.#labelBounds;
    return offsets.map((offset) => ({
      x: clamp(x + offset.x * fontSize - width / 2, left, right - width),
      y: clamp(y + offset.y * fontSize - height / 2, top, bottom - height),
    }));
  }

  /**
   * Draws `lines` to the right of, to the left of, below or above `marker`, in that order.
   * @param {Marker} marker @param {TextLine[]} lines
   * @returns {boolean} Whether one of the positions was free.
   */
  #drawBeside(marker, lines) {
    const { x, y } = this.#renderer.projectPoint(marker);
    const { width, height } = this.#textLayer.measureLines(lines);
    const gap = marker.radius + 4;
    /** @type {TextPosition[]} */
    const positions = [
      { x: x + gap, y: y - height / 2, align: "left" },
      { x: x - gap - width, y: y - height / 2, align: "right" },
      { x: x - width / 2, y: y + gap - 2 },
      { x: x - width / 2, y: y - gap + 2 - height },
    ];
    return this.#textLayer.placeText(lines, positions, marker, 1.5);
  }
}

/**
 * Joins `characters`, with an ellipsis in place of those beyond `maxLength`.
 * @param {string[]} characters @param {number} maxLength
 */
function truncateText(characters, maxLength) {
  if (characters.length <= maxLength) return characters.join("").trim();
  const prefix = characters.slice(0, maxLength - 1).join("");
  return `${prefix.trimEnd()}…`;
}
