"""In Chromium without a GPU: the first view's transfer size, and frame times of simulated maps."""

import shutil
from urllib.parse import parse_qsl, urlsplit

import data
import numpy as np
from playwright.sync_api import sync_playwright
from server import create_parser, open_or_build_index, serve_index, start_server

from websom.explore.render.coloring import TOPIC_COLORS
from websom.explore.render.viewport import Viewport, ViewportGrid
from websom.som.grid import Grid

GRIDS = Grid(94, 106), Grid(942, 1062)
ZOOM_FACTORS = 1, 1.5, 2, 4, 10
# Returns the median milliseconds of a full redraw, and the mean of the frames of a drag.
TIME_FRAMES_SCRIPT = """async (zoomFactor) => {
    const {mapController: {documentMap: map}} = await import("/static/app.js");
    for (let round = 0; round < 3; round++) {
        map.camera.jumpTo(null);
        map.camera.jumpTo(map.camera.computeZoomedPose(zoomFactor));
        do await new Promise((resolve) => setTimeout(resolve, 200));
        while (map.loader.isLoading);
    }
    const timeFrame = () => {
        const start = performance.now();
        map.drawFrame();
        map.canvas.getContext("2d").getImageData(0, 0, 1, 1); // forces rasterization
        return performance.now() - start;
    };
    const redrawTimes = Array.from({length: 15}, timeFrame).sort((a, b) => a - b);
    const dragTimes = Array.from({length: 30}, () => (map.camera.panBy(8, 3), timeFrame()));
    return [redrawTimes[7], dragTimes.reduce((a, b) => a + b) / dragTimes.length];
}"""


def create_map_handler(grid):
    """Return a mock of /api/map for `grid`, with 16 top-level regions of 4 subregions each."""
    rows, cols = np.divmod(np.arange(grid.cell_count), grid.cols)
    top_regions, subregions = (rows * n // grid.rows * n + cols * n // grid.cols for n in (4, 8))
    shades = np.random.default_rng(0).random(grid.cell_count)

    def handle_request(route):
        parameters = dict(parse_qsl(urlsplit(route.request.url).query))
        box = tuple(map(float, parameters["box"].split(",")))
        viewport_grid = ViewportGrid(grid, Viewport(box, float(parameters["scale"])))
        cells = viewport_grid.center_cells
        hexagons = viewport_grid.to_dict(
            top_regions[cells] % len(TOPIC_COLORS),
            shades[cells],
            counts=viewport_grid.sum_by_hexagon(shades),
            tops=top_regions[cells],
            regions=subregions[cells],
        )
        scene = {"shape": grid, "palette": TOPIC_COLORS, "legend": [], "labels": []}
        route.fulfill(json=scene | {"sheet": hexagons})

    return handle_request


def print_frame_times(name, small_grid_times, large_grid_times):
    timings = list(zip(ZOOM_FACTORS, small_grid_times, large_grid_times, strict=True))
    timings.append(("slowest", max(small_grid_times), max(large_grid_times)))
    rows = [
        [zoom, f"{small_ms:.0f}", f"{large_ms:.0f}", f"{large_ms / small_ms:.1f}x"]
        for zoom, small_ms, large_ms in timings
    ]
    grid_names = [f"{grid.cell_count:,} cells, ms" for grid in GRIDS]
    data.print_table([f"{name}, zoom", *grid_names, "Ratio"], rows)


def main():
    arguments = create_parser(__doc__).parse_args()
    with (
        open_or_build_index(arguments.data) as index,
        start_server(serve_index, index.path) as (url, _),
        sync_playwright() as playwright,
    ):
        executable = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(url, wait_until="networkidle")
        sizes = page.evaluate("performance.getEntries().map((entry) => entry.transferSize ?? 0)")
        redraw_ms, drag_ms = page.evaluate(TIME_FRAMES_SCRIPT, 1)
        print(
            f"First view: {sum(sizes) / 1000:.0f} KB; "
            f"{redraw_ms:.0f} ms per redraw, {drag_ms:.0f} ms in a drag\n"
        )
        timings = []
        for grid in GRIDS:
            page.route("**/api/map?*", create_map_handler(grid))
            page.goto(url, wait_until="networkidle")
            timings.append([page.evaluate(TIME_FRAMES_SCRIPT, zoom) for zoom in ZOOM_FACTORS])
    redraw_times, drag_times = np.moveaxis(timings, 2, 0)  # each indexed by grid, then zoom
    print_frame_times("Redraw", *redraw_times)
    print_frame_times("In a drag", *drag_times)


if __name__ == "__main__":
    main()
