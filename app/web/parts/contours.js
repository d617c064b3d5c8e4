// An objective's heights, sampled by the service, and painted as filled contours.

import { send } from "../lib/api.js";
import { range, spaced } from "../lib/numbers.js";
import { cssValue } from "./figure.js";

const [COLUMNS, ROWS, BANDS] = [161, 121, 14];

/** A run of no steps gives the loss at its start, so many starts give a grid, with the top row first. */
export async function sampleHeights(objective, { left, right, bottom, top }, signal) {
  const xs = spaced({ start: left, stop: right, count: COLUMNS });
  const points = spaced({ start: top, stop: bottom, count: ROWS }).flatMap((y) => xs.flatMap((x) => [x, y]));
  const packed = new Uint8Array(Float32Array.from(points).buffer);
  const base64 = btoa(Array.from(packed, (byte) => String.fromCharCode(byte)).join(""));
  const start = { dtype: "float32", shape: [ROWS * COLUMNS, 2], base64 };
  const json = { optimizers: ["sgd"], objective, start, steps: 0 };
  const { runs } = await send({ path: "optimizers/simulate", json }, signal);
  return Float64Array.from(runs[0].loss[0], Number);
}

/** Levels at quantiles, closer together near the bottom: even ones would all crowd onto the steepest wall. */
function levelsOf(heights) {
  const sorted = heights.filter(Number.isFinite).sort();
  const levels = range(BANDS - 1).map((i) => sorted[Math.floor(sorted.length * ((i + 1) / BANDS) ** 1.8)]);
  return [-Infinity, ...new Set(levels), Infinity];
}

const channels = (name) => [1, 3, 5].map((at) => parseInt(cssValue(name).slice(at, at + 2), 16));

/** Each pixel interpolates its height. Its distance from a level, over the slope, draws that level's line smoothly. */
export function paintContours(canvas, heights) {
  const { width, height } = canvas;
  const image = new ImageData(width, height);
  const levels = levelsOf(heights);
  const [low, high, ink] = ["--map-low", "--map-high", "--map-line"].map(channels);
  const [across, down] = [(COLUMNS - 1) / width, (ROWS - 1) / height];
  let band = 0;

  for (let y = 0, pixel = 0; y < height; y++) {
    for (let x = 0; x < width; x++, pixel += 4) {
      const cell = Math.floor(y * down) * COLUMNS + Math.floor(x * across);
      const u = (x * across) % 1;
      const v = (y * down) % 1;
      const upperRise = heights[cell + 1] - heights[cell];
      const lowerRise = heights[cell + COLUMNS + 1] - heights[cell + COLUMNS];
      const upper = heights[cell] + u * upperRise;
      const lower = heights[cell + COLUMNS] + u * lowerRise;
      const value = upper + v * (lower - upper);
      if (!Number.isFinite(value)) continue;

      while (value < levels[band]) band--;
      while (value >= levels[band + 1]) band++;
      const slope = Math.hypot((upperRise + v * (lowerRise - upperRise)) * across, (lower - upper) * down);
      const distance = Math.min(value - levels[band], levels[band + 1] - value) / slope;
      const line = distance < devicePixelRatio ? 1 - distance / devicePixelRatio : 0;
      for (let c = 0; c < 3; c++) {
        const shade = low[c] + ((high[c] - low[c]) * band) / (BANDS - 1);
        image.data[pixel + c] = shade + (ink[c] - shade) * line * 0.6;
      }
      image.data[pixel + 3] = 255;
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}
