/** The points: painted on a canvas behind the figure where they are many, and found under the pointer. */
import { byId } from "./dom.js";

/** @typedef {ReturnType<typeof unpack>} Series */
/** @typedef {typeof import("./plot.js").scale} Scale */
/** @typedef {{series: Series, k: number}} Dot */

const MOST_ROUND = 5000; // More are small enough to be squares, which are quicker.

/** @param {Packed} packed */
function numbers(packed) {
  const text = atob(packed.bdata);
  const bytes = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
  return new Float64Array(bytes.buffer);
}

/** @param {Trace} trace @param {number} few */
export function unpack(trace, few) {
  const [x, y, marker] = [numbers(trace.x), numbers(trace.y), /** @type {Marker} */ (trace.marker)];
  const isPainted = x.length > few && !trace.error_y;
  return {
    trace,
    x,
    y,
    marker,
    isPainted,
    axis: trace.yaxis ?? "y",
    isOut: trace.name === "left out",
    isResidual: /[02468]$/.test(trace.yaxis ?? ""),
  };
}

/** The overview stands in for what has come into view beside the series, until that is fetched.
 * @param {Series[]} series @param {Series[]} overview @param {Scale} scale */
export function paint(series, overview, scale) {
  const canvas = /** @type {HTMLCanvasElement} */ (byId("dots"));
  [canvas.width, canvas.height] = [
    canvas.clientWidth * devicePixelRatio,
    canvas.clientHeight * devicePixelRatio,
  ];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  let [least, most] = [Infinity, -Infinity];
  for (const x of overview.length ? series.filter((own) => !own.isOut).map((own) => own.x) : []) {
    for (const value of x) [least, most] = [Math.min(least, value), Math.max(most, value)];
  }
  for (const own of new Set([...overview, ...series.filter((own) => own.isPainted)])) {
    const [across, up, size, isSpare] = [scale("x"), scale(own.axis), own.marker.size, !series.includes(own)];
    pen.fillStyle = own.marker.color;
    for (let k = 0; k < own.x.length; k++) {
      const x = across.pixel(own.x[k]);
      const y = up.pixel(own.y[k]);
      if (!across.holds(x) || !up.holds(y) || (isSpare && own.x[k] >= least && own.x[k] <= most)) continue;
      if (own.x.length > MOST_ROUND) pen.fillRect(Math.round(x - 1), Math.round(y - 1), 2, 2);
      else {
        pen.beginPath();
        pen.arc(x, y, size / 2, 0, 2 * Math.PI);
        pen.fill();
      }
    }
  }
}

/** The point for which a measure of its pixels is least, and below `most`.
 * @param {Series[]} all @param {Scale} scale @param {(x: number, y: number) => number} measure */
export function find(all, scale, measure, most = Infinity) {
  let [best, least] = [/** @type {Dot | null} */ (null), most];
  for (const series of all) {
    const [across, up] = [scale("x"), scale(series.axis)];
    for (let k = 0; k < series.x.length; k++) {
      const x = across.pixel(series.x[k]);
      const y = up.pixel(series.y[k]);
      const size = across.holds(x) && up.holds(y) ? measure(x, y) : Infinity;
      if (size < least) [best, least] = [{ series, k }, size];
    }
  }
  return best;
}
