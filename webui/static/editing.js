// Submits the forms that tag documents and rename topics, and offers to undo a change of tags.

import { findElements } from "./dom.js";
import { closeDropdown } from "./dropdown.js";
import { sendForm, sendRequest } from "./http.js";
import { showNotice } from "./notice.js";

/** @type {number[]} The ids of this page's changes that have not been undone. */
const changeIds = [];
/** @type {Promise<unknown>} Edits are sent one at a time, so that they apply in order. */
let editQueue = Promise.resolve();

/**
 * Sends an edit, reports its outcome, and fetches the new version, which redraws the page.
 * @param {() => URLSearchParams | null} getFields Called when the earlier edits are done.
 */
function sendEdit(getFields) {
  editQueue = editQueue.then(async () => {
    const fields = getFields();
    if (!fields) return;
    try {
      const { message, change } = JSON.parse((await sendForm("part/edit", fields)).text);
      if (change) changeIds.push(change);
      if (fields.get("undo") === "last") changeIds.pop();
      showNotice(message, change ? { label: "Undo", run: undoChange } : null);
      await sendRequest("part/version");
    } catch (error) {
      showNotice(/** @type {Error} */ (error).message);
    }
  });
}

/**
 * Submits a form to the search that it was rendered for, which is what the user sees.
 * @param {HTMLFormElement} form @param {HTMLElement | null} submitter
 */
export function submitEditForm(form, submitter) {
  const fields = new URL(form.action).searchParams;
  for (const [name, value] of new FormData(form, submitter)) fields.append(name, String(value));
  if (fields.get("add") !== "ids") fields.delete("id");
  closeDropdown();
  sendEdit(() => fields);
}

/** Adds the current tag to a document, or removes it. @param {string} id */
export function toggleTag(id) {
  const [input] = findElements("#tag-name");
  if (!(input instanceof HTMLInputElement)) return;
  sendEdit(() => new URLSearchParams({ toggle: id, tag: input.value }));
}

/** Undoes the latest change that this page made. */
export function undoChange() {
  sendEdit(() => {
    const changeId = changeIds.pop();
    if (!changeId) showNotice("This page has made no change to undo.");
    return changeId ? new URLSearchParams({ undo: String(changeId) }) : null;
  });
}
