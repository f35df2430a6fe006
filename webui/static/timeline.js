// Range selection on the server-rendered timeline, by dragging or with the arrow keys.

import { formatCount } from "./dom.js";
import { clamp } from "./geometry.js";

/**
 * @param {HTMLElement} container The panel, whose content is replaced on each reload.
 * @param {(field: string, first: string, last: string) => void} onSelect Gets inclusive bounds.
 */
export function addTimelineListeners(container, onSelect) {
  /** The bar at which the range starts, or -1, and the bar under the pointer or the cursor. */
  let [anchor, cursor] = [-1, -1];
  const findBars = () => [...container.querySelectorAll("g")];
  const getRange = () => {
    const start = anchor < 0 ? cursor : anchor;
    return [Math.min(start, cursor), Math.max(start, cursor) + 1];
  };

  function drawBrush() {
    const [start, stop] = getRange();
    const bars = cursor < 0 ? [] : findBars().slice(start, stop);
    container.querySelector("#brush")?.setAttribute("x", String(start));
    container.querySelector("#brush")?.setAttribute("width", String(bars.length));
    const count = bars.reduce((sum, bar) => sum + Number(bar.dataset.unboundedCount), 0);
    const bounds = new Set([bars[0]?.dataset.first, bars.at(-1)?.dataset.last]);
    const text = `${[...bounds].join(" – ")}: ${formatCount(count, "document")}`;
    container.querySelector("output")?.replaceChildren(bars.length ? text : "");
  }

  function clearBrush() {
    [anchor, cursor] = [-1, -1];
    drawBrush();
  }

  function selectRange() {
    const bars = cursor < 0 ? [] : findBars().slice(...getRange());
    const field = container.querySelector("svg")?.dataset.field;
    clearBrush();
    if (field && bars.length) {
      onSelect(field, bars[0].dataset.first ?? "", bars.at(-1)?.dataset.last ?? "");
    }
  }

  /** @param {PointerEvent} event */
  function moveCursor({ clientX }) {
    const box = container.querySelector("svg")?.getBoundingClientRect();
    const count = findBars().length;
    if (box) cursor = clamp(Math.floor(((clientX - box.left) / box.width) * count), 0, count - 1);
  }

  const isOnChart = (/** @type {Event} */ { target }) =>
    target instanceof Element && target.closest("svg") !== null;

  container.addEventListener("pointerdown", (event) => {
    if (!isOnChart(event) || event.button) return;
    container.setPointerCapture(event.pointerId);
    moveCursor(event);
    anchor = cursor;
    drawBrush();
  });
  container.addEventListener("pointermove", (event) => {
    if (!container.hasPointerCapture(event.pointerId) && !isOnChart(event)) return clearBrush();
    moveCursor(event);
    drawBrush();
  });
  container.addEventListener("pointerup", () => anchor >= 0 && selectRange());
  for (const type of ["pointerleave", "pointercancel", "focusout"]) {
    container.addEventListener(type, clearBrush);
  }
  container.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!isOnChart(event) || !(step || event.key === "Enter")) return;
    event.preventDefault();
    if (!step) return selectRange();
    const lastIndex = findBars().length - 1;
    if (!event.shiftKey) anchor = -1;
    else if (anchor < 0) anchor = cursor;
    if (cursor < 0) cursor = step > 0 ? 0 : lastIndex;
    else cursor = clamp(cursor + step, 0, lastIndex);
    drawBrush();
  });
}
