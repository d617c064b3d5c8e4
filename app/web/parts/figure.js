// The base of whatever is drawn on a canvas, and so must be drawn again for a new width or colour scheme.

const scheme = matchMedia("(prefers-color-scheme: dark)");

export const cssValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
export const seriesColor = (index) => `var(--series-${index % 6})`;

/** Subclasses have `draw()`. */
export class Figure extends HTMLElement {
  #redraw = () => this.clientWidth && this.draw();
  #resizing = new ResizeObserver(() => requestAnimationFrame(this.#redraw));

  connectedCallback() {
    this.#resizing.observe(this);
    scheme.addEventListener("change", this.#redraw);
  }

  disconnectedCallback() {
    this.#resizing.disconnect();
    scheme.removeEventListener("change", this.#redraw);
  }
}
