// A chart on uPlot, with a legend, and a read-out that follows the pointer or the arrow keys.

import { arrows, fill, h, set } from "../lib/dom.js";
import { clamp, graduations, number, range } from "../lib/numbers.js";
import { Figure, cssValue, seriesColor } from "./figure.js";

const PATHS = {
  line: uPlot.paths.linear(),
  steps: uPlot.paths.stepped({ align: 1 }),
  bars: uPlot.paths.bars({ size: [0.9, 48] }),
  dots: () => null,
};
const WHOLE_STEPS = range(10).flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power));

const swatch = ({ color, dashed }) => h(dashed ? "i.swatch.dashed" : "i.swatch", { "--color": seriesColor(color) });

/** The powers of ten within a range, thinned to a handful; or within two decades, 1, 2 and 5 times each. */
function logTicks(_plot, _axis, min, max) {
  const [low, high] = [Math.floor(Math.log10(min)), Math.ceil(Math.log10(max))];
  const stride = Math.ceil((high - low) / 6);
  const powers = range(high - low + 1).filter((i) => (low + i) % stride === 0);
  const ticks = powers.flatMap((i) => (high - low > 2 ? [1] : [1, 2, 5]).map((digit) => +`${digit}e${low + i}`));
  return ticks.filter((tick) => tick >= min && tick <= max);
}

class Chart extends Figure {
  #legend = h("div.legend");
  #readout = h("div.readout", { hidden: true });
  #area = h("div.area", { tabindex: 0, role: "img" });
  #plot;
  #look;
  #content;

  /**
   * `series` are `{label, values, color?, dashed?, kind?}`, with a kind from PATHS.
   * `log` makes the y axis logarithmic; `yRange(min, max)` and `xRange` replace the automatic ranges.
   * `spell` writes a y value, and `mark` is an `{x, label}` to draw a line at.
   */
  show(content) {
    this.#content = { ...content, series: content.series.map((one, color) => ({ color, kind: "line", ...one })) };
    const { series, xLabel, yLabel, mark } = this.#content;
    if (!this.childElementCount) this.append(this.#legend, this.#area);
    const keys = series.length > 1 && series.map((one) => h("span", swatch(one), one.label));
    fill(this.#legend, h("b", yLabel), keys, mark && h("span", h("i.swatch.upright"), mark.label));
    set(this.#area, { "aria-label": `${yLabel} by ${xLabel}`, onkeydown: arrows((by) => this.#step(by)) });
    this.#area.onblur = () => this.#plot?.setCursor({ left: -10, top: -10 });
    if (this.clientWidth) this.draw();
    return this;
  }

  draw() {
    if (!this.#content) return;
    const { x, series, xLabel, log } = this.#content;
    const drawable = (value) =>
      Number.isFinite(value) && Math.abs(value) < 1e100 && (!log || value > 1e-20) ? value : null;
    const data = [x, ...series.map(({ values }) => x.map((_, i) => drawable(values[i])))];
    const size = { width: this.#area.clientWidth, height: this.#area.clientHeight };
    const styles = series.map(({ color, dashed, kind }) => [color, dashed, kind]);
    const look = JSON.stringify([size, styles, xLabel, log, cssValue("--text")]);
    if (look === this.#look) return this.#plot.setData(data);
    this.#look = look;
    this.#plot?.destroy();
    this.#plot = new uPlot({ ...size, ...this.#options() }, data, this.#area);
    this.#plot.over.append(this.#readout);
  }

  disconnectedCallback() {
    super.disconnectedCallback();
    this.#plot?.destroy();
    this.#plot = this.#look = undefined;
  }

  #options() {
    const { series, xLabel, log, x } = this.#content;
    const font = `12px ${cssValue("--sans")}`;
    const axis = {
      font,
      stroke: cssValue("--quiet"),
      grid: { stroke: cssValue("--grid"), width: 1 },
      ticks: { show: false },
      values: (_plot, ticks) => graduations(ticks),
    };
    const yAxis = {
      values: (_plot, ticks) => (this.#content.spell ? ticks.map(this.#content.spell) : graduations(ticks)),
      size: (_plot, labels) => Math.max(54, ...(labels ?? []).map((label) => 12 + 7 * label.length)),
    };
    const incrs = /step|epoch/.test(xLabel) && x.every(Number.isInteger) ? { incrs: WHOLE_STEPS } : {};
    return {
      padding: [8, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false } },
      scales: {
        x: { time: false, range: (_plot, min, max) => this.#content.xRange ?? [min, max > min ? max : min + 1] },
        y: { distr: log ? 3 : 1, range: (_plot, min, max) => this.#yRange(min, max) },
      },
      axes: [
        { ...axis, ...incrs, label: xLabel, labelFont: font, labelSize: 18, size: 26, space: 60 },
        { ...axis, ...yAxis, space: 40, ...(log && { splits: logTicks, filter: (_plot, ticks) => ticks }) },
      ],
      series: [{}, ...series.map((one) => this.#series(one))],
      hooks: { drawAxes: [(plot) => this.#drawRules(plot)], setCursor: [(plot) => this.#read(plot)] },
    };
  }

  #series({ color, dashed, kind }) {
    const stroke = cssValue(`--series-${color % 6}`);
    const isFew = (plot, index) => plot.data[index].filter((value) => value !== null).length < 3;
    return {
      stroke,
      paths: PATHS[kind],
      width: kind === "bars" ? 0 : 2.25,
      fill: kind === "bars" ? `${stroke}c0` : undefined,
      dash: dashed ? [6, 5].map((length) => length * devicePixelRatio) : undefined,
      pxAlign: kind === "line" ? 0 : 1,
      points: { show: kind === "dots" || (kind === "line" && isFew), size: 5, width: 0, fill: stroke },
    };
  }

  #yRange(min, max) {
    const { log, yRange } = this.#content;
    if (min === null) return log ? [0.1, 1] : [0, 1];
    const [low, high] = yRange?.(min, max) ?? [min, max];
    if (log) return uPlot.rangeLog(low, high * 1.01, 10, high / low < 5);
    const margin = (high - low || Math.abs(high) || 1) * 0.06;
    return [low === 0 && !this.#content.origin ? 0 : low - margin, high + margin];
  }

  #drawRules(plot) {
    const { origin, mark } = this.#content;
    const { left, top, width, height } = plot.bbox;
    const place = (value, scale) => Math.round(plot.valToPos(value, scale, true));
    const [x, y] = origin ? [place(0, "x"), place(0, "y")] : [mark && place(mark.x, "x")];
    plot.ctx.fillStyle = cssValue("--strong-line");
    if (x >= left - 1 && x <= left + width + 1) plot.ctx.fillRect(x, top, devicePixelRatio, height);
    if (y >= top && y <= top + height) plot.ctx.fillRect(left, y, width, devicePixelRatio);
  }

  #read({ cursor: { idx, left }, over }) {
    const { x, series, xLabel, spell = number } = this.#content;
    this.#readout.hidden = idx == null;
    if (idx == null) return;
    const rows = series.map((one) => h("div", swatch(one), h("span", one.label), h("b", spell(one.values[idx]))));
    fill(this.#readout, h("div", h("span", xLabel), h("b", number(x[idx]))), rows);
    set(this.#readout, { "--left": `${left}px`, "data-side": left > over.clientWidth / 2 ? "left" : "right" });
  }

  #step(by) {
    const { x } = this.#content;
    const index = clamp((this.#plot.cursor.idx ?? x.length >> 1) + by, 0, x.length - 1);
    this.#plot.setCursor({ left: this.#plot.valToPos(x[index], "x"), top: 10 });
  }
}

customElements.define("line-chart", Chart);

export const fromZero = (min, max) => [Math.min(0, min), Math.max(0, max)];
