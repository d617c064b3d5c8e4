// Numbers for people to read.

const minus = (text) => text.replace(/^-/, "−");

export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
export const range = (length) => Array.from({ length }, (_, index) => index);
export const round = (value, digits = 3) => Number(value.toPrecision(digits));
export const spaced = ({ start, stop, count }) => range(count).map((i) => start + ((stop - start) * i) / (count - 1));

const scientific = (value, digits) => minus(round(value, digits).toExponential().replace("+", "").replace("e-", "e−"));
const isExtreme = (value) => value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e7);

/** Takes the API's "NaN" and "Infinity" too. */
export function number(given, digits = 4) {
  const value = Number(given);
  if (given == null) return "–";
  if (!Number.isFinite(value)) return minus(String(value).replace("Infinity", "∞"));
  if (isExtreme(value)) return scientific(value, digits - 1);
  return minus(
    value.toLocaleString("en", Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : significant(digits)),
  );
}

/** The ticks of an axis, all in one notation. */
export const graduations = (ticks) =>
  ticks.map((tick) => (ticks.some(isExtreme) && tick !== 0 && tick !== 1 ? scientific(tick, 4) : number(tick)));

const significant = (maximumSignificantDigits) => ({ maximumSignificantDigits });

function scaled(value, base, units) {
  const power = clamp(Math.floor(Math.log(value) / Math.log(base)), 0, units.length - 1);
  return `${number(value / base ** power, 3)} ${units[power]}`.trim();
}

export const whole = (value) => value.toLocaleString("en");
export const counted = (count, noun, plural = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : plural}`;
export const compact = (value) => (value < 1e4 ? whole(value) : scaled(value, 1000, ["", "k", "M", "G", "T", "P"]));
export const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
export const shape = (sizes) => sizes.join(" × ") || "scalar";

export function duration(seconds) {
  if (seconds < 90) return `${seconds < 10 ? seconds.toFixed(1) : Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
