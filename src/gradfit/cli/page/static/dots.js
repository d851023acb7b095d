/** The points: painted on a canvas behind the figure where they are many, and found under the pointer. */
import { byId } from "./dom.js";

/** @typedef {ReturnType<typeof unpack>} Series */
/** @typedef {typeof import("./plot.js").scale} Scale */
/** @typedef {{series: Series, k: number}} Dot */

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

/** The pixels of one dot: their offsets in the image, and how much of each it covers.
 * @param {number} radius @param {number} width */
function stamp(radius, width) {
  const steps = Array.from({ length: 2 * Math.ceil(radius) + 1 }, (_, k) => k - Math.ceil(radius));
  const cover = (/** @type {number} */ x, /** @type {number} */ y) => radius + 0.5 - Math.hypot(x, y);
  const pixels = steps.flatMap((y) => steps.map((x) => [x + y * width, Math.min(1, cover(x, y)) * 255]));
  return Int32Array.from(pixels.filter(([, alpha]) => alpha > 0).flat());
}

/** Straight into the image, which needs no graphics card to be quick. The overview stands in for what has
 * come into view beside the series, until that is fetched.
 * @param {Series[]} series @param {Series[]} overview @param {number[] | undefined} fetched @param {Scale} scale */
export function paint(series, overview, fetched, scale) {
  const [canvas, ratio, across] = [
    /** @type {HTMLCanvasElement} */ (byId("dots")),
    devicePixelRatio,
    scale("x"),
  ];
  [canvas.width, canvas.height] = [canvas.clientWidth * ratio, canvas.clientHeight * ratio];
  const [pen, { width, height }] = [
    /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d")),
    canvas,
  ];
  const image = pen.createImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const [least, most] = (fetched ?? [-Infinity, Infinity]).toSorted((a, b) => a - b);
  for (const own of new Set([...overview, ...series.filter((own) => own.isPainted)])) {
    const [up, isSpare, dot] = [
      scale(own.axis),
      !series.includes(own),
      stamp((own.marker.size / 2) * ratio, width),
    ];
    pen.fillStyle = own.marker.color; // It is read back as #rrggbb.
    const [red, green, blue] = [1, 3, 5].map((k) =>
      Number.parseInt(String(pen.fillStyle).slice(k, k + 2), 16),
    );
    for (let k = 0; k < own.x.length; k++) {
      const x = across.pixel(own.x[k]);
      const y = up.pixel(own.y[k]);
      if (!across.holds(x) || !up.holds(y) || (isSpare && own.x[k] >= least && own.x[k] <= most)) continue;
      const middle = Math.floor(x * ratio) + Math.floor(y * ratio) * width;
      for (let j = 0; j < dot.length; j += 2) {
        const alpha = Math.min(255, dot[j + 1] + (pixels[middle + dot[j]] >>> 24));
        pixels[middle + dot[j]] = (alpha << 24) | (blue << 16) | (green << 8) | red;
      }
    }
  }
  pen.putImageData(image, 0, 0);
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
