// An objective seen from above, with optimizers' paths on it. With `onpick`, its start can be clicked, dragged or keyed.

import { arrows, fill, h, set, svg } from "../lib/dom.js";
import { clamp, number, range } from "../lib/numbers.js";
import { paintContours, sampleHeights } from "./contours.js";
import { Figure, cssValue, seriesColor } from "./figure.js";

// Where the classic surfaces are worth looking at. Any other gets the default.
const SIGHTS = {
  himmelblau: { center: [0, 0], reach: 6, start: [-0.6, -0.4] },
  rosenbrock: { center: [0, 1], reach: 2.8, start: [-1.5, 2] },
  beale: { center: [0.5, 0], reach: 4.5, start: [1, 1.8] },
  rastrigin: { center: [0, 0], reach: 3.5, start: [-2.6, 1.6] },
  saddle: { center: [0, 0], reach: 4, start: [-3, 0.01] },
};
export const sightOf = ({ type }) => SIGHTS[type] ?? { center: [0, 0], reach: 4, start: [-3, 2] };

function ticks(low, high) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = unit * [1, 2, 5, 10].find((digit) => (high - low) / (digit * unit) <= 8);
  const margin = (high - low) * 0.06;
  const first = Math.ceil((low + margin) / step);
  return range(Math.floor((high - margin) / step) - first + 1).map((i) => (first + i) * step);
}

class ObjectiveMap extends Figure {
  #canvas = h("canvas");
  #overlay = svg("svg", { "aria-hidden": "true" });
  #surface;
  #painted;
  #race = { paths: [] };

  async load(objective, zoom, signal) {
    const { center, reach } = sightOf(objective);
    const [[x, y], half] = [center, reach / zoom];
    const bounds = { left: x - half, right: x + half, bottom: y - 0.75 * half, top: y + 0.75 * half };
    const key = JSON.stringify([objective, bounds]);
    if (key === this.#surface?.key) return;
    this.#surface = { key, bounds, heights: await sampleHeights(objective, bounds, signal) };
    fill(this, this.#canvas, this.#overlay).draw();
  }

  /** Change any of `start`, `paths` (lists of points), and `until`, the last step to draw. */
  show(changes) {
    Object.assign(this.#race, changes);
    this.draw();
  }

  set onpick(pick) {
    const move = (x, y) => pick([x, y].map((value) => Number(value.toFixed(3))));
    const point = (event) => {
      if (!this.#surface) return;
      const { left, right, bottom, top } = this.#surface.bounds;
      const box = this.getBoundingClientRect();
      const u = clamp((event.clientX - box.left) / box.width, 0, 1);
      const v = clamp((event.clientY - box.top) / box.height, 0, 1);
      move(left + u * (right - left), top - v * (top - bottom));
    };
    set(this, {
      tabindex: 0,
      role: "application",
      "aria-label": "Contours of the objective. Arrow keys move the start.",
      onclick: point,
      onpointermove: (event) => event.buttons === 1 && event.pointerType === "mouse" && point(event),
      onkeydown: arrows((right, down) => {
        if (!this.#surface) return;
        const step = (this.#surface.bounds.right - this.#surface.bounds.left) / 60;
        move(this.#race.start[0] + right * step, this.#race.start[1] - down * step);
      }),
    });
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this;
    if (!this.#surface || !width) return;
    const look = [this.#surface.key, width, cssValue("--map-low")].join();
    if (look !== this.#painted) {
      set(this.#canvas, { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) });
      paintContours(this.#canvas, this.#surface.heights);
      this.#painted = look;
    }

    const { left, right, bottom, top } = this.#surface.bounds;
    const { start, paths, until = Infinity } = this.#race;
    const toX = (x) => clamp(((x - left) / (right - left)) * width, -1e5, 1e5);
    const toY = (y) => clamp(((top - y) / (top - bottom)) * height, -1e5, 1e5);
    const dot = (selector, [x, y], r) => svg(selector, { cx: toX(x), cy: toY(y), r });
    function trail(path, index) {
      const seen = path.slice(0, until + 1).filter((point) => point.every(Number.isFinite));
      const points = seen.map(([x, y]) => `${toX(x)},${toY(y)}`).join(" ");
      const lines = [svg("polyline.halo", { points }), svg("polyline", { points })];
      return svg("g.trail", { "--color": seriesColor(index) }, lines, seen.length > 0 && dot("circle", seen.at(-1), 5));
    }
    fill(
      this.#overlay,
      ticks(left, right).map((x) => svg("text.x", { x: toX(x), y: height - 8 }, number(x))),
      ticks(bottom, top).map((y) => svg("text.y", { x: 8, y: toY(y) }, number(y))),
      svg("text.x.name", { x: width - 12, y: height - 8 }, "x"),
      svg("text.y.name", { x: 8, y: 12 }, "y"),
      paths.map(trail),
      start && dot("circle.start", start, 6),
    );
  }
}

customElements.define("objective-map", ObjectiveMap);
