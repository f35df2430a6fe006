// Requests to the server that served the page, and the version of the index that they report.

// Some servers reject a longer URL, so such a request is sent as a form POST.
const MAX_URL_LENGTH = 2000;

/** A failed request. `status` is 0 if there was no response. */
export class RequestError extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** Whether the same request can succeed later. */
  get isTransient() {
    return this.status !== 400 && this.status !== 404;
  }
}

/** Fires "change" when a response reports a new commit or edit. */
export const versionEvents = new EventTarget();
let version = document.documentElement.dataset.version ?? "";
let requestCount = 0;
/** The number of the request that reported `version`. Responses can arrive out of order. */
let versionRequestNumber = 0;

/** Returns the latest known version of the index: "mapVersion.commit.revision". */
export function getVersion() {
  return version;
}

/**
 * Reads from the server.
 * @param {string} path Relative to the page, which may be mounted below a URL prefix.
 * @param {URLSearchParams} parameters
 * @throws {RequestError} With the server's error message, if the request fails.
 */
export function sendRequest(path, parameters = new URLSearchParams()) {
  const url = `${path}?${parameters}`;
  return url.length > MAX_URL_LENGTH ? sendForm(path, parameters) : fetchResponse(url, {});
}

/** Sends a POST, and otherwise as `sendRequest`. @param {string} url @param {URLSearchParams} body */
export function sendForm(url, body) {
  return fetchResponse(url, { method: "POST", body });
}

/** @param {string} url @param {RequestInit} options */
async function fetchResponse(url, options) {
  const requestNumber = ++requestCount;
  let response;
  let text;
  try {
    response = await fetch(url, options);
    text = await response.text();
  } catch {
    throw new RequestError("The server is not responding.", 0);
  }
  const responseVersion = response.headers.get("Websom-Version");
  if (responseVersion && requestNumber > versionRequestNumber) {
    versionRequestNumber = requestNumber;
    const isChanged = responseVersion !== version;
    version = responseVersion;
    if (isChanged) versionEvents.dispatchEvent(new Event("change"));
  }
  if (response.ok) return { text, version: responseVersion ?? version };
  const isJson = response.headers.get("Content-Type") === "application/json";
  const cause = isJson ? JSON.parse(text).error : `the server responded with ${response.status}`;
  throw new RequestError(
    cause.replace(/^./, cause[0].toUpperCase()).replace(/\.?$/, "."),
    response.status,
  );
}

/** Returns the parsed body of `sendRequest`. @param {string} path @param {URLSearchParams} [parameters] */
export async function fetchJson(path, parameters) {
  return JSON.parse((await sendRequest(path, parameters)).text);
}
