// Loads the scene for the camera's viewport and scale, with at most one load in flight.

/** @import {Camera} from "./camera.js" */

const PREFETCH_MARGIN = 0.3; // fraction of the viewport's size, on each side
const MAX_SCALE_RATIO = 1.08; // a larger change of scale triggers a reload
const THROTTLE_MS = 80;

export class SceneLoader {
  /** @type {Scene | null} A low-detail scene of the full map, drawn outside `detail.box`. */
  overview = null;
  /** @type {{scene: Scene, box: Box, scale: number} | null} The last scene and its request. */
  detail = null;
  isLoading = false;
  /** @type {SceneProvider | null} */
  #provider = null;
  /** @type {SceneProvider | null} The provider of `detail`. */
  #loadedProvider = null;

  /**
   * @param {Camera} camera
   * @param {(error?: unknown) => void} onLoad Called after each load, with the error if it failed.
   */
  constructor(camera, onLoad) {
    this.camera = camera;
    this.onLoad = onLoad;
  }

  /** The current scene stays until `provider` returns one. @param {SceneProvider} provider */
  setProvider(provider) {
    this.#provider = provider;
    this.reloadIfStale();
  }

  /** Loads until the scene matches the camera and the provider, or until a load fails. */
  async reloadIfStale() {
    const provider = this.#provider;
    if (!provider || this.isLoading || !this.#isStale()) return;
    this.isLoading = true;
    try {
      await this.#loadScene(provider);
      this.onLoad();
      await new Promise((resolve) => setTimeout(resolve, THROTTLE_MS));
    } catch (error) {
      this.onLoad(error);
      if (provider === this.#provider) return;
    } finally {
      this.isLoading = false;
    }
    this.reloadIfStale();
  }

  /** Whether `detail` covers the visible part of the map. */
  get coversViewport() {
    if (!this.detail) return false;
    const [left, top, right, bottom] = this.detail.box;
    const viewport = this.camera.getViewport();
    const { mapBounds } = this.camera;
    return (
      left <= Math.max(viewport[0], mapBounds[0]) &&
      top <= Math.max(viewport[1], mapBounds[1]) &&
      right >= Math.min(viewport[2], mapBounds[2]) &&
      bottom >= Math.min(viewport[3], mapBounds[3])
    );
  }

  #isStale() {
    if (!this.camera.width) return false;
    if (this.#provider !== this.#loadedProvider || !this.detail || !this.coversViewport)
      return true;
    const scaleRatio = this.camera.pose.scale / this.detail.scale;
    return Math.abs(Math.log(scaleRatio)) > Math.log(MAX_SCALE_RATIO);
  }

  /** @param {SceneProvider} provider */
  async #loadScene(provider) {
    const { camera } = this;
    const box = camera.getViewport(PREFETCH_MARGIN);
    const { scale } = camera.pose;
    const isOverview = !camera.explicitPose;
    const needsOverview = !isOverview && provider !== this.#loadedProvider;
    const [scene, overview] = await Promise.all([
      provider(box, scale),
      needsOverview ? provider(camera.mapBounds, camera.overviewPose.scale) : this.overview,
    ]);
    this.overview = isOverview ? scene : overview;
    this.detail = { scene, box, scale };
    this.#loadedProvider = provider;
    camera.shape = scene.shape; // retraining can change the map's shape
  }
}
