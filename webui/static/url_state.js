// The page's state is its URL's query string, so that links and the back button work, and the
// version of the index (see http.js). page_state.py groups the parameters in the same way.

export const DOCUMENT_CAMERA_PARAMETER = "at";
export const WORD_CAMERA_PARAMETER = "word-at";
export const CAMERA_PARAMETERS = [DOCUMENT_CAMERA_PARAMETER, WORD_CAMERA_PARAMETER];
/** Options that change no result. They outlive any link that does not set them. */
export const DISPLAY_PARAMETERS = [
  ...["view", "colour", "only", "shade", "map", "sort", "expand", "time", "tag"],
  ...CAMERA_PARAMETERS,
];
export const FILTER_PARAMETERS = ["where", "require", "exclude"];
export const QUERY_PARAMETERS = ["q", "mode", "fuzzy"];
/** A document or a tag to rank by, which suspends the query. */
const EXAMPLE_PARAMETERS = ["like", "like-tag"];
/** The parameters that determine the selection and the hits. */
export const SEARCH_PARAMETERS = [
  ...QUERY_PARAMETERS,
  ...EXAMPLE_PARAMETERS,
  "area",
  ...FILTER_PARAMETERS,
];
/** The length of the hit list, and its unfolded hit. */
export const LIST_PARAMETERS = ["k", "unfold"];
/** The open document, its current passage, and the window of passages that is displayed first. */
export const READER_PARAMETERS = ["doc", "passage", "start", "stop"];
export const CLOSE_READER_CHANGES = { doc: null, passage: null, start: null, stop: null };
export const RESET_LIST_CHANGES = { ...CLOSE_READER_CHANGES, k: null, unfold: null };

/**
 * @typedef {Record<string, string | string[] | null>} StateChanges Null or "" deletes a parameter.
 */

export function readState() {
  return new URLSearchParams(location.search);
}

/** Whether `state` has a query, an example, a filter or an area. @param {URLSearchParams} state */
export function hasResults(state) {
  return ["q", ...EXAMPLE_PARAMETERS, "area", ...FILTER_PARAMETERS].some((name) => state.get(name));
}

/** Whether examples rank the hits, in place of the query. @param {URLSearchParams} state */
export function hasExamples(state) {
  return EXAMPLE_PARAMETERS.some((name) => state.has(name));
}

/** Returns the visible tab of the side panel. @param {URLSearchParams} state */
export function getTab(state) {
  const tab = state.get("tab");
  if (tab === "topics" || tab === "filters") return tab;
  return hasResults(state) ? "results" : "topics";
}

/** Returns the `where` values that start with none of `prefixes`. @param {string[]} prefixes */
export function getConditionsWithout(prefixes, state = readState()) {
  return state.getAll("where").filter((text) => !prefixes.some((start) => text.startsWith(start)));
}

/**
 * Writes `state` to the URL, unless it is unchanged.
 * @param {URLSearchParams} state
 * @param {boolean} replace Whether to replace the history entry instead of pushing a new one.
 */
export function writeState(state, replace) {
  const query = String(state).replaceAll("%2C", ",").replaceAll("%3A", ":");
  const url = location.pathname + (query && `?${query}`);
  if (url === location.pathname + location.search) return;
  history[replace ? "replaceState" : "pushState"](null, "", url);
}

/** Returns the parameters of `state` that are in `names`, sorted. @param {string[]} names */
export function pickParameters(names, state = readState()) {
  const picked = new URLSearchParams([...state].filter(([name]) => names.includes(name)));
  picked.sort();
  return picked;
}

/** Returns a copy of `state` with `changes` applied. @param {StateChanges} changes */
export function applyChanges(changes, state = readState()) {
  const result = new URLSearchParams(state);
  for (const [name, value] of Object.entries(changes)) {
    if (value && typeof value === "string") {
      result.set(name, value);
    } else {
      result.delete(name);
      for (const item of value || []) result.append(name, item);
    }
  }
  return result;
}

/**
 * Whether the two states differ in any parameter in `names`.
 * @param {string[]} names @param {URLSearchParams} before @param {URLSearchParams} after
 */
export function hasChanged(names, before, after) {
  return String(pickParameters(names, before)) !== String(pickParameters(names, after));
}
