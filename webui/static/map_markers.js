// The circles on the maps: hits on the document map, and fingerprints on the word map.

import { findElements } from "./dom.js";
import { clamp } from "./geometry.js";
import { fetchJson } from "./http.js";
import { applyChanges, readState } from "./url_state.js";

const MAX_DISPLAYED_RANK = 99;
const MAX_FINGERPRINT_MARKERS = 80;
const MAX_FINGERPRINT_WORDS = 30;

/** Returns the `fuzzy` with which a map uses the ranking's words. @param {URLSearchParams} state */
export function getFuzzyValue(state) {
  return state.get("mode") === "words" ? "false" : state.get("fuzzy");
}

/**
 * Reads an element's map position from its data attributes.
 * @param {HTMLElement} element @returns {Target}
 */
export function readTarget({ dataset: { x, y, id, topic } }) {
  return { x: Number(x), y: Number(y), id, topic: topic === undefined ? undefined : Number(topic) };
}

/** Highlights the list item of the document under the pointer. @param {Target | null} target */
export function highlightHit(target) {
  for (const hit of findElements(".hit")) {
    hit.classList.toggle("highlighted", hit.dataset.id === target?.id);
  }
  if (target?.radius) findElements(".hit.highlighted")[0]?.scrollIntoView({ block: "nearest" });
}

/**
 * Returns a marker for each hit. Its radius grows with the min-max normalized score, and shrinks
 * in a small map container.
 * @param {HTMLElement[]} hits @param {HTMLElement} container
 * @returns {Marker[]}
 */
export function createHitMarkers(hits, { clientWidth, clientHeight }) {
  const scores = hits.map((hit) => Number(hit.dataset.score));
  const minScore = Math.min(...scores);
  const scoreRange = Math.max(...scores) - minScore;
  const sizeFactor = clamp(Math.min(clientWidth, clientHeight * 1.3) / 600, 0.45, 1) ** 0.6;
  return hits.map((hit, index) => {
    const normalizedScore = scoreRange > 0 ? (scores[index] - minScore) / scoreRange : 1;
    return {
      ...readTarget(hit),
      radius: (4 + 6.5 * normalizedScore ** 0.7) * sizeFactor,
      hitRank: index < MAX_DISPLAYED_RANK ? index + 1 : 0,
      title: findElements(".title", hit)[0].textContent ?? "",
    };
  });
}

/**
 * Returns a marker for each of the heaviest cells of a fingerprint, with an area that grows with
 * the cell's share of the histogram.
 * @param {"q" | "id"} parameter Whether `value` is a query or a document id.
 * @param {string | null} value
 * @returns {Promise<Marker[]>}
 */
export async function fetchFingerprintMarkers(parameter, value) {
  if (!value) return [];
  const changes = { [parameter]: value, fuzzy: getFuzzyValue(readState()) };
  const parameters = applyChanges(changes, new URLSearchParams());
  /** @type {{cells: (Point & {share: number, word: string})[]}} */
  const { cells } = await fetchJson("api/fingerprint", parameters);
  return cells.slice(0, MAX_FINGERPRINT_MARKERS).map(({ x, y, share, word }, index) => ({
    x,
    y,
    word,
    title: word,
    radius: 1.5 + 7.5 * Math.sqrt(share / cells[0].share),
    isAccented: parameter === "id",
    isWordHidden: index >= MAX_FINGERPRINT_WORDS,
  }));
}
