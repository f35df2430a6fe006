// Hexagonal grid coordinates and 2D geometry. The layout matches websom.som.grid: odd rows are
// offset half a cell to the right, and the centers of adjacent cells are 1 apart.

export const ROW_HEIGHT = Math.sqrt(3) / 2;
// Offsets of the six neighbors of a hexagon in an even row, clockwise from the right.
const NEIGHBOR_ROW_OFFSETS = [0, 1, 1, 0, -1, -1];
const NEIGHBOR_COL_OFFSETS = [1, 0, -1, -1, -1, 0];

/** Vertices of a hexagon of width 1. Vertices n and n + 1 bound the side facing neighbor n. */
export const HEXAGON_VERTICES = [0, 1, 2, 3, 4, 5, 6].map((index) => ({
  x: Math.cos(((index - 0.5) * Math.PI) / 3) / Math.sqrt(3),
  y: Math.sin(((index - 0.5) * Math.PI) / 3) / Math.sqrt(3),
}));

/**
 * Returns the map coordinates of the center of a hexagon that aggregates `step` x `step` cells.
 * @param {number} row @param {number} col
 * @returns {Point}
 */
export function getHexagonCenter(row, col, step = 1) {
  const inset = (step - 1) / 2;
  return { x: (col + (row & 1) / 2) * step + inset, y: (row * step + inset) * ROW_HEIGHT };
}

/**
 * Returns [row, col] of the adjacent hexagon, which may be outside the map.
 * @param {number} row @param {number} col
 * @param {number} side From 0 to 5, clockwise from the right.
 */
export function getNeighbor(row, col, side) {
  const rowOffset = NEIGHBOR_ROW_OFFSETS[side];
  return [row + rowOffset, col + NEIGHBOR_COL_OFFSETS[side] + (rowOffset ? row & 1 : 0)];
}

/**
 * Returns [row, col] of the hexagon that contains `point`, which may be outside the map.
 * @param {Point} point
 */
export function findHexagon(point, step = 1) {
  const inset = (step - 1) / 2;
  const upperRow = Math.floor((point.y / ROW_HEIGHT - inset) / step);
  const [upper, lower] = [upperRow, upperRow + 1].map((row) => {
    const col = Math.floor((point.x - inset) / step - (row & 1) / 2 + 0.5);
    return { row, col, distance: computeDistance(point, getHexagonCenter(row, col, step)) };
  });
  const nearest = upper.distance <= lower.distance ? upper : lower;
  return [nearest.row, nearest.col];
}

/**
 * Returns the index of a hexagon in the arrays of `grid`, or -1 if it is outside `grid`.
 * @param {ViewportGrid} grid @param {number} row @param {number} col
 */
export function getHexagonIndex(grid, row, col) {
  const localRow = row - grid.row;
  const localCol = col - grid.col;
  const isInside = localRow >= 0 && localRow < grid.rows && localCol >= 0 && localCol < grid.cols;
  return isInside ? localRow * grid.cols + localCol : -1;
}

/**
 * Returns the index of the hexagon that contains `point`, or -1 if it is outside `grid`.
 * @param {ViewportGrid} grid @param {Point} point
 */
export function findHexagonIndex(grid, point) {
  const [row, col] = findHexagon(point, grid.step);
  return getHexagonIndex(grid, row, col);
}

/**
 * Returns the per-hexagon topic ids of the level that contains `topicId`, or undefined.
 * @param {ViewportGrid} grid @param {number} topicId
 */
export function findTopicLevel({ tops, majors, regions }, topicId) {
  return [tops, majors, regions].find((topicIds) => topicIds?.includes(topicId));
}

/** @param {number} value @param {number} min @param {number} max */
export function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

/** @param {Point} a @param {Point} b */
export function computeDistance(a, b) {
  return Math.hypot(a.x - b.x, a.y - b.y);
}

/** @param {Point[]} points @returns {Box} */
export function computeBoundingBox(points, margin = 0) {
  const xs = points.map((point) => point.x);
  const ys = points.map((point) => point.y);
  const [left, top] = [Math.min(...xs) - margin, Math.min(...ys) - margin];
  return [left, top, Math.max(...xs) + margin, Math.max(...ys) + margin];
}

/** @param {Box} box @param {Point} point */
export function containsPoint(box, point) {
  return point.x >= box[0] && point.y >= box[1] && point.x <= box[2] && point.y <= box[3];
}
