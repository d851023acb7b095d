/** The library's figure in the page's colours, and the part of it that is in view. */
import { byId } from "./dom.js";
import { paint, unpack } from "./dots.js";
import { work } from "./server.js";
import { isDark, shown, state, update, watch } from "./store.js";

const MOST_FOR_PLOTLY = 300; // It makes an element of each point, which is too slow for more.
const PANEL_HEIGHT = 190; // The least for a response and its residuals, in pixels.
const SETTLING_MS = 120;
const [figure, plot] = [byId("figure"), byId("plot")];
let [picture, latest, timer, frame] = [/** @type {Picture | null} */ (null), 0, 0, 0];
let [overview, wanted] = [
  /** @type {import("./dots.js").Series[]} */ ([]),
  /** @type {number[] | null} */ (null),
];

export const drawn = { series: overview, handles: /** @type {Handle[]} */ ([]) };

/** Between an axis's values and the plot's pixels. @param {string} name Such as "x" or "y2". */
export function scale(name) {
  /** @type {Ruler} */
  const ruler = Reflect.get(figure, "_fullLayout")[name.replace(/^./, "$&axis")];
  const [[first, last], isLog, isUp] = [ruler.range, ruler.type === "log", name[0] === "y"];
  const [start, length] = [ruler._offset, ruler._length];
  const [origin, rate] = [isUp ? start + length : start, (isUp ? -length : length) / (last - first)];
  /** @param {number} pixel */
  const even = (pixel) => first + (pixel - origin) / rate;
  /** Zero has a place apart, left of the second tick. @param {number} power */
  const unlog = (power) => (10 ** power < (ruler.tickvals?.[1] ?? 0) ? 0 : 10 ** power);
  return {
    start,
    length,
    isLog,
    even,
    pixel: (/** @type {number} */ value) => origin + ((isLog ? Math.log10(value) : value) - first) * rate,
    value: (/** @type {number} */ pixel) => (isLog ? unlog(even(pixel)) : even(pixel)),
    holds: (/** @type {number} */ pixel) => pixel >= start && pixel <= start + length,
  };
}

/** @param {string} name */
function colour(name) {
  const both = getComputedStyle(plot).getPropertyValue(`--plot-${name}`).match(/#\w+/g) ?? [];
  return both[Number(isDark())];
}

function overlay() {
  paint(drawn.series, state.view.range ? overview : [], state.view.range, scale);
  plot.dispatchEvent(new Event("drawn"));
}

function draw() {
  if (!picture || !plot.clientWidth) return;
  const colours = new Map(Object.entries(state.options.colours).map(([name, own]) => [own, colour(name)]));
  /** @type {Picture["figure"]} */
  const { data, layout } = JSON.parse(
    JSON.stringify(picture.figure),
    (_, value) => colours.get(value) ?? value,
  );
  const series = data.filter((trace) => trace.marker).map((trace) => unpack(trace, MOST_FOR_PLOTLY));
  const painted = series.filter((own) => own.isPainted).map((own) => own.trace);
  Object.assign(drawn, { series, handles: picture.handles });
  if (!state.view.range) overview = series.filter((own) => !own.isResidual);
  const ends = state.view.range?.map((end) => (layout.xaxis.type === "log" ? Math.log10(end) : end));
  layout.xaxis.range = ends ?? layout.xaxis.range;
  const uprights = Object.entries(layout).filter(([key]) => key.startsWith("yaxis"));
  for (const [, axis] of uprights) axis.title.standoff = 6;
  plot.style.minHeight = `${70 + (PANEL_HEIGHT * uprights.length) / 2}px`;
  const look = {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 62, r: 8, t: 28, b: 42 },
  };
  const font = { family: getComputedStyle(plot).fontFamily, size: 12, color: colour("ink") };
  // At another width, only a new plot puts the legend in its place.
  const isResized = Reflect.get(figure, "layout")?.width !== plot.clientWidth;
  Plotly[isResized ? "newPlot" : "react"](figure, {
    data: data.map((trace) => (painted.includes(trace) ? { ...trace, x: [null], y: [null] } : trace)),
    layout: { ...layout, ...look, font, width: plot.clientWidth, height: plot.clientHeight },
    config: { staticPlot: true, typesetMath: false },
  }).then(() => {
    plot.dispatchEvent(new Event("scaled"));
    overlay();
  });
}

/** Ask for the picture of another view. @param {View} change */
export async function look(change) {
  const [ticket, fit, view] = [++latest, state.fit, { ...state.view, ...change }];
  if (!fit) return;
  const answer = await work("picture", { ...shown(), view });
  if (ticket !== latest || fit !== state.fit || answer.error?.isCancelled) return;
  [picture, wanted] = [answer.error ? picture : answer, null];
  update(answer.error ? { problem: answer.error, view: { ...state.view } } : { view });
}

/** Move at once to the stretch between two pixels, and fetch its detail when the movement pauses.
 * @param {number} from @param {number} to */
export function zoomTo(from, to) {
  const x = scale("x");
  const [low, high] = wanted ?? [x.even(x.start), x.even(x.start + x.length)];
  const range = [from, to].map((pixel) => low + ((pixel - x.start) / x.length) * (high - low));
  wanted = range;
  latest++;
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => Plotly.relayout(figure, { "xaxis.range": [...range] }).then(overlay));
  clearTimeout(timer);
  timer = setTimeout(() => look({ range: range.map((end) => (x.isLog ? 10 ** end : end)) }), SETTLING_MS);
}

watch(
  () => [state.fit],
  () => {
    [picture, wanted] = [state.fit, null];
    if (!state.fit) drawn.series = [];
  },
);
watch(() => [state.fit, state.view, state.theme], draw);
new ResizeObserver(draw).observe(plot);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
