// Types shared by the map modules. Map coordinates are in cells, screen coordinates in CSS pixels.
// Scene, ViewportGrid, Label and DocumentPoints mirror the JSON of /api/map (see docs/server.md).

/** @typedef {{x: number, y: number}} Point */
/** @typedef {[left: number, top: number, right: number, bottom: number]} Box */
/** @typedef {number[]} Rgb Red, green and blue, each from 0 to 255. */

/**
 * The part of the hexagonal grid that intersects the viewport. The arrays are row-major.
 * @typedef {object} ViewportGrid
 * @property {number} step Downsampling factor: one hexagon aggregates `step` x `step` cells.
 * @property {number} row First row, in hexagons.
 * @property {number} col First column, in hexagons.
 * @property {number} rows
 * @property {number} cols
 * @property {number[]} colours Palette indices, or -1 for no color.
 * @property {number[]} shades Color intensities, from 0 to 31.
 * @property {number[]} counts Document counts, or word counts on the word map.
 * @property {number[]} [tops] Ids of the top-level topics.
 * @property {number[]} [majors] Ids of the topics with a major label. Absent if their level is
 *   that of `tops` or `regions`.
 * @property {number[]} [regions] Ids of the deepest topics that have a label.
 * @property {number[]} [chosen] 1 for the hexagons in the selected area, otherwise 0.
 * @property {number[]} [outside] Counts of the documents that fail only the area.
 * @property {number[]} [values] Bit sets of the palette indices whose values the documents have.
 * @property {number[]} [value_counts] Counts of the documents that have the value of `colours`.
 */

/**
 * `rank` is 0 for a major topic label, 1 for a minor one, and 2 for a word of the word map.
 * @typedef {Point & {text: string, rank: number, topic?: number}} Label
 */

/**
 * Individual documents, as parallel arrays. `ids` and `titles` are sent only at low density.
 * `values` and `chosen` are as in ViewportGrid.
 * @typedef {{x: number[], y: number[], colours: number[], ids?: string[], titles?: string[],
 *   values?: number[], chosen?: number[]}} DocumentPoints
 */

/**
 * Everything needed to draw one viewport at one scale.
 * @typedef {object} Scene
 * @property {[rows: number, cols: number]} shape Size of the full map, in cells.
 * @property {string[]} palette Colors as "#rrggbb".
 * @property {{name: string, colour: number, size: number}[]} legend
 * @property {ViewportGrid} sheet
 * @property {Label[]} labels
 * @property {DocumentPoints} [points]
 */

/** @typedef {(box: Box, scale: number) => Promise<Scene>} SceneProvider */

/**
 * A circle drawn over the map: a hit, the open document, or a cell of a fingerprint.
 * @typedef {object} MarkerProperties
 * @property {number} radius In pixels.
 * @property {boolean} [isAccented] Whether it is filled with the accent color.
 * @property {string} [id] Document id.
 * @property {string} [title] Tooltip text.
 * @property {string} [word] Drawn beside the marker, unless `isWordHidden`.
 * @property {boolean} [isWordHidden]
 * @property {number} [hitRank] 1-based rank drawn inside the marker; 0 draws none.
 */
/** @typedef {Point & MarkerProperties} Marker */

/**
 * The result of a hit test: a document (`id`), a `word`, a `topic` label or a `cell`.
 * `title` and `subtitle` are its tooltip. A cell comes with the step, row and column of the
 * drawn `hexagon`, which can merge several cells.
 * @typedef {Point & {id?: string, word?: string, topic?: number, cell?: number, radius?: number,
 *   title?: string, subtitle?: string, hexagon?: number[]}} Target
 */

/**
 * @typedef {{background: Rgb, foreground: Rgb, accent: Rgb, isDark: boolean, font: string}} Theme
 */
