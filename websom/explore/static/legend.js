// The color legend of a map that is colored by a metadata field.

/** @import {MapView} from "./map_view.js" */
import { appendElement, findElements, formatCount } from "./dom.js";

/** Hovering over an entry isolates its value on the map, and a click keeps it isolated. */
export class Legend {
  /** @type {string | null} */
  #pinnedName = null;
  /** @type {string | null} */
  #hoveredName = null;
  #key = "";

  /**
   * @param {HTMLElement} list @param {MapView} map
   * @param {(name: string | null) => void} onPin Must lead to `render(name)`.
   */
  constructor(list, map, onPin) {
    this.list = list;
    this.map = map;
    this.onPin = onPin;
  }

  /** Lists the entries of the map's scene. @param {string | null} pinnedName */
  render(pinnedName = this.#pinnedName) {
    const { legend = [], palette = [] } = this.map.scene ?? {};
    const key = JSON.stringify(legend);
    if (key !== this.#key) {
      this.#key = key;
      this.#hoveredName = null;
      this.list.replaceChildren();
      for (const entry of legend) this.#appendEntry(entry, palette[entry.colour]);
    }
    this.#pinnedName = pinnedName;
    for (const button of findElements("button", this.list)) {
      button.ariaPressed = String(button.dataset.name === pinnedName);
    }
    const isolatedName = this.#hoveredName ?? pinnedName;
    const isolated = legend.find(({ name }) => (name || "(empty)") === isolatedName);
    this.map.isolatedColor = isolated?.colour ?? null;
    this.map.requestFrame();
  }

  /** @param {Scene["legend"][number]} entry @param {string} color */
  #appendEntry({ name: value, size }, color) {
    const name = value || "(empty)";
    const button = appendElement(appendElement(this.list, "li"), "button");
    button.title = `${name}: ${formatCount(size, "document")}`;
    button.dataset.name = name;
    appendElement(button, "i").style.background = color;
    appendElement(button, "span", name);
    appendElement(button, "small", size.toLocaleString("en"));
    const setHoveredName = (/** @type {string | null} */ hoveredName) => {
      this.#hoveredName = hoveredName;
      this.render();
    };
    button.onpointerenter = () => setHoveredName(name);
    button.onpointerleave = () => setHoveredName(null);
    button.onclick = () => {
      this.#hoveredName = null;
      this.onPin(name === this.#pinnedName ? null : name);
    };
  }
}
