// Draws the map's shapes on a 2D canvas: hexagons, borders, document points, markers and rings.

/** @import {Camera} from "./camera.js" */
import {
  containsPoint,
  findHexagon,
  getHexagonCenter,
  getHexagonIndex,
  getNeighbor,
  HEXAGON_VERTICES,
} from "./geometry.js";

const SHADE_COUNT = 32;
const MINORITY_SHADE = 19; // of a hexagon in which the isolated value is not the commonest
// In the dark theme colors fade to dark blue and are lightened first; mixed with black they turn
// brown or gray.
const DARK_THEME_FADE_COLOR = [30, 30, 50];
const DARK_THEME_TINT_COLOR = [215, 228, 255];
const MIN_RANKED_MARKER_RADIUS = 7; // a smaller marker cannot hold its rank

/**
 * Whether the hexagon or point `index` has the value of a palette index.
 * @param {{values?: number[]}} columns @param {number} index @param {number} color
 */
function hasValue({ values }, index, color) {
  return ((values?.[index] ?? 0) & (1 << color)) !== 0;
}

/** Interpolates linearly. @param {Rgb} from @param {Rgb} to @param {number} fraction */
export function mixColors(from, to, fraction) {
  return from.map((channel, index) => Math.round(channel + (to[index] - channel) * fraction));
}

/** Returns a CSS color. @param {Rgb} color */
export function formatColor(color, opacity = 1) {
  return `rgb(${color.join(" ")} / ${opacity})`;
}

/**
 * Reads the theme from the computed style of the map's container (see `.map` in map.css).
 * @param {HTMLElement} container
 * @returns {Theme}
 */
export function readTheme(container) {
  const style = getComputedStyle(container);
  const parseRgb = (/** @type {string} */ color) =>
    (color.match(/[\d.]+/g) ?? []).slice(0, 3).map(Number);
  const [background, foreground] = [parseRgb(style.backgroundColor), parseRgb(style.color)];
  const isDark = background[1] < foreground[1];
  const accent = parseRgb(style.caretColor);
  return { background, foreground, accent, isDark, font: style.fontFamily };
}

/** Draws one frame. Positions are in map coordinates, radii and line widths in pixels. */
export class Renderer {
  /**
   * Clears `canvas`, and sizes it to the camera's viewport at the device's pixel ratio.
   * @param {HTMLCanvasElement} canvas @param {Camera} camera @param {Theme} theme
   */
  constructor(canvas, camera, theme) {
    const width = Math.round(camera.width * devicePixelRatio);
    const height = Math.round(camera.height * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) {
      Object.assign(canvas, { width, height });
    }
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.setTransform(width / camera.width, 0, 0, height / camera.height, 0, 0);
    context.clearRect(0, 0, camera.width, camera.height);
    context.lineJoin = "round";
    context.lineCap = "square";
    this.context = context;
    this.theme = theme;
    /** Hexagons and points outside this box are culled. */
    this.viewport = camera.getViewport();
    this.scale = camera.pose.scale;
    this.projectPoint = camera.createProjection();
  }

  /** @param {Box} box */
  clearBox([left, top, right, bottom]) {
    const { x, y } = this.projectPoint({ x: left, y: top });
    this.context.clearRect(x, y, (right - left) * this.scale, (bottom - top) * this.scale);
  }

  /**
   * @param {Scene} scene
   * @param {number | null} isolatedColor If set, only the hexagons that have its value are colored.
   */
  drawHexagons(scene, isolatedColor) {
    const { context, theme } = this;
    const grid = scene.sheet;
    const emptyColor = mixColors(theme.background, theme.foreground, 0.065);
    const emptyFill = formatColor(emptyColor);
    const fills = this.#computeHexagonFills(scene, emptyColor);
    // Setting fillStyle costs more than filling a hexagon, so hexagons are batched by fill.
    /** @type {Map<string, Point[]>} */
    const centersByFill = new Map([emptyFill, ...fills].map((fill) => [fill, []]));
    this.#forEachVisibleHexagon(grid, (index, center) => {
      let [color, shade] = [grid.colours[index], grid.shades[index]];
      if (isolatedColor !== null) {
        shade = color === isolatedColor ? SHADE_COUNT - 1 : MINORITY_SHADE;
        color = hasValue(grid, index, isolatedColor) ? isolatedColor : -1;
      }
      const fill = color < 0 ? emptyFill : fills[color * SHADE_COUNT + shade];
      centersByFill.get(fill)?.push(center);
    });
    const spacing = grid.step * this.scale;
    const width = spacing - Math.min(spacing * 0.035, 2.5);
    for (const [fill, centers] of centersByFill) {
      context.fillStyle = fill;
      for (const center of centers) {
        this.#traceHexagon(center, width);
        context.fill();
      }
    }
  }

  /**
   * Draws the borders between top-level topics, and the outline of the selected area.
   * @param {ViewportGrid} grid
   * @param {boolean} includeSubtopics Whether to draw the borders of the deepest topics too.
   */
  drawBorders(grid, includeSubtopics) {
    const { tops, regions, chosen } = grid;
    const lineWidth = Math.min(0.7 + (grid.step * this.scale) / 30, 3);
    const color = formatColor(this.theme.background);
    // The condition b > a draws each shared side once, and skips the grid's outer sides.
    if (includeSubtopics && regions && lineWidth > 1.2) {
      this.#drawSides(grid, (a, b) => b > a && regions[a] !== regions[b], color, lineWidth);
    }
    if (tops) this.#drawSides(grid, (a, b) => b > a && tops[a] !== tops[b], color, lineWidth * 2.4);
    if (chosen) this.drawOutline(grid, chosen, 1, 2);
  }

  /**
   * Outlines the hexagons whose entry in `values` equals `value`.
   * @param {ViewportGrid} grid @param {number[]} values @param {number} value
   */
  drawOutline(grid, values, value, lineWidth = 1.5) {
    const color = formatColor(this.theme.foreground, 0.85);
    this.#drawSides(grid, (a, b) => values[a] === value && values[b] !== value, color, lineWidth);
  }

  /**
   * @param {DocumentPoints} points @param {string[]} palette
   * @param {number | null} isolatedColor If set, points without its value are skipped.
   */
  drawPoints(points, palette, isolatedColor) {
    const { context, theme } = this;
    const radius = this.getPointRadius(points);
    const [fills, outsideFills] = [0.85, 0.25].map((opacity) =>
      palette.map((hex) =>
        formatColor(mixColors(this.#resolvePaletteColor(hex), theme.foreground, 0.33), opacity),
      ),
    );
    let currentFill = "";
    points.colours.forEach((color, index) => {
      const point = { x: points.x[index], y: points.y[index] };
      if (!containsPoint(this.viewport, point)) return;
      if (isolatedColor !== null && !hasValue(points, index, isolatedColor)) return;
      const fill = (points.chosen?.[index] === 0 ? outsideFills : fills)[isolatedColor ?? color];
      if (fill !== currentFill) context.fillStyle = currentFill = fill;
      this.#traceCircle(point, radius);
      context.fill();
    });
  }

  /** Outlines a document point that has a title. @param {Point} point @param {number} radius */
  drawPointOutline(point, radius) {
    this.#traceCircle(point, radius);
    this.#strokePath(formatColor(this.theme.foreground), 1.5);
  }

  /** Points with ids are clickable, and therefore larger. @param {DocumentPoints} points */
  getPointRadius(points) {
    return points.ids ? Math.min(1.9 + this.scale / 180, 3.4) : 1.3;
  }

  /** Draws in reverse order, so that the first marker is on top. @param {Marker[]} markers */
  drawMarkers(markers) {
    const { context, theme } = this;
    context.font = `600 10px ${theme.font}`;
    context.textAlign = "center";
    context.textBaseline = "middle";
    context.strokeStyle = formatColor(theme.background);
    context.lineWidth = 1.5;
    for (const marker of markers.toReversed()) {
      context.fillStyle = formatColor(marker.isAccented ? theme.accent : theme.foreground, 0.92);
      this.#traceCircle(marker, marker.radius);
      context.fill();
      context.stroke();
      if (marker.hitRank && marker.radius >= MIN_RANKED_MARKER_RADIUS) {
        const { x, y } = this.projectPoint(marker);
        context.fillStyle = formatColor(theme.background);
        context.fillText(String(marker.hitRank), x, y + 0.5);
      }
    }
  }

  /** @param {Point} center @param {number} radius */
  drawHighlightRing(center, radius) {
    this.#traceCircle(center, radius);
    this.#strokePath(formatColor(this.theme.background), 5.5);
    this.#strokePath(formatColor(this.theme.accent), 2.5);
  }

  /** Outlines the hexagon that contains `point`. @param {Point} point @param {number} step */
  drawHexagonOutline(point, step) {
    const [row, col] = findHexagon(point, step);
    this.#traceHexagon(this.projectPoint(getHexagonCenter(row, col, step)), step * this.scale);
    this.context.closePath();
    this.#strokePath(formatColor(this.theme.foreground, 0.6), 1.5);
  }

  /** @param {Point[]} vertices */
  drawPolygon(vertices) {
    this.context.beginPath();
    for (const { x, y } of vertices.map(this.projectPoint)) this.context.lineTo(x, y);
    this.context.closePath();
    this.context.fillStyle = formatColor(this.theme.foreground, 0.06);
    this.context.fill();
    this.#strokePath(formatColor(this.theme.foreground, 0.85), 2);
  }

  /**
   * Returns the CSS fill of each shade of each color, at `paletteIndex * SHADE_COUNT + shade`.
   * @param {Scene} scene @param {Rgb} emptyColor
   */
  #computeHexagonFills({ palette, points }, emptyColor) {
    const { theme } = this;
    // A one-color palette is a similarity heat map, whose lowest shade is the empty color.
    const isHeatMap = palette.length === 1;
    let baseColor = emptyColor;
    let minIntensity = 0;
    let contrast = 0.9;
    if (!isHeatMap) {
      baseColor = theme.isDark ? DARK_THEME_FADE_COLOR : theme.background;
      minIntensity = theme.isDark ? 0.3 : 0.2;
      contrast = theme.isDark ? 0.72 : 0.66;
    }
    // Fade the hexagons behind document points.
    if (points) contrast *= points.ids ? 0.55 : 0.75;
    return palette.flatMap((hex) => {
      const color = this.#resolvePaletteColor(hex);
      return Array.from({ length: SHADE_COUNT }, (_, shade) => {
        const intensity = minIntensity + ((1 - minIntensity) * shade) / SHADE_COUNT;
        return formatColor(mixColors(baseColor, color, intensity * contrast));
      });
    });
  }

  /**
   * @param {ViewportGrid} grid
   * @param {(index: number, center: Point, row: number, col: number) => void} callback Receives
   *   the index into the arrays of `grid`, and the center in screen coordinates.
   */
  #forEachVisibleHexagon(grid, callback) {
    const [left, top, right, bottom] = this.viewport;
    const [firstRow, firstCol] = findHexagon({ x: left, y: top }, grid.step);
    const [lastRow, lastCol] = findHexagon({ x: right, y: bottom }, grid.step);
    const rowEnd = Math.min(lastRow + 2, grid.row + grid.rows);
    const colEnd = Math.min(lastCol + 2, grid.col + grid.cols);
    for (let row = Math.max(firstRow - 1, grid.row); row < rowEnd; row++) {
      for (let col = Math.max(firstCol - 1, grid.col); col < colEnd; col++) {
        const center = this.projectPoint(getHexagonCenter(row, col, grid.step));
        callback(getHexagonIndex(grid, row, col), center, row, col);
      }
    }
  }

  /**
   * Strokes each hexagon side for which `isBorder` is true.
   * @param {ViewportGrid} grid
   * @param {(index: number, neighborIndex: number) => boolean} isBorder `neighborIndex` is -1
   *   outside `grid`.
   * @param {string} color @param {number} lineWidth
   */
  #drawSides(grid, isBorder, color, lineWidth) {
    const { context } = this;
    const width = grid.step * this.scale;
    Object.assign(context, { strokeStyle: color, lineWidth });
    this.#forEachVisibleHexagon(grid, (index, { x, y }, row, col) => {
      for (let side = 0; side < 6; side++) {
        const [neighborRow, neighborCol] = getNeighbor(row, col, side);
        if (!isBorder(index, getHexagonIndex(grid, neighborRow, neighborCol))) continue;
        const start = HEXAGON_VERTICES[side];
        const end = HEXAGON_VERTICES[side + 1];
        // Without a GPU, many short paths rasterize faster than one long path.
        context.beginPath();
        context.moveTo(x + start.x * width, y + start.y * width);
        context.lineTo(x + end.x * width, y + end.y * width);
        context.stroke();
      }
    });
  }

  /** Parses "#rrggbb", and lightens it in the dark theme. @param {string} hex @returns {Rgb} */
  #resolvePaletteColor(hex) {
    const color = [1, 3, 5].map((offset) => Number.parseInt(hex.slice(offset, offset + 2), 16));
    return this.theme.isDark ? mixColors(color, DARK_THEME_TINT_COLOR, 0.22) : color;
  }

  /** @param {Point} center In screen coordinates. @param {number} width In pixels. */
  #traceHexagon({ x, y }, width) {
    this.context.beginPath();
    for (let index = 0; index < 6; index++) {
      const vertex = HEXAGON_VERTICES[index];
      this.context.lineTo(x + vertex.x * width, y + vertex.y * width);
    }
  }

  /** @param {Point} center @param {number} radius */
  #traceCircle(center, radius) {
    const { x, y } = this.projectPoint(center);
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
  }

  /** @param {string} color @param {number} lineWidth */
  #strokePath(color, lineWidth) {
    this.context.strokeStyle = color;
    this.context.lineWidth = lineWidth;
    this.context.stroke();
  }
}
