/** The library's figure in the page's colours, and the part of it that is in view. */
import { byId } from "./dom.js";
import { paint, unpack } from "./dots.js";
import { work } from "./server.js";
import { shown, state, update, watch } from "./store.js";

const MOST_FOR_PLOTLY = 300; // It makes an element of each point, which is too slow for more.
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
  return {
    start,
    length,
    isLog,
    even,
    pixel: (/** @type {number} */ value) => origin + ((isLog ? Math.log10(value) : value) - first) * rate,
    value: (/** @type {number} */ pixel) => (isLog ? 10 ** even(pixel) : even(pixel)),
    holds: (/** @type {number} */ pixel) => pixel >= start && pixel <= start + length,
  };
}

/** @param {string} name */
function colour(name) {
  figure.style.color = `var(--plot-${name})`;
  return getComputedStyle(figure).color;
}

function overlay() {
  paint(drawn.series, state.view.range || wanted ? overview : [], scale);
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
  const look = {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 62, r: 8, t: 28, b: 42 },
  };
  const font = { family: getComputedStyle(plot).fontFamily, size: 12, color: colour("ink") };
  Plotly.react(figure, {
    data: data.map((trace) => (painted.includes(trace) ? { ...trace, x: [null], y: [null] } : trace)),
    layout: { ...layout, ...look, font, width: plot.clientWidth, height: plot.clientHeight },
    config: { staticPlot: true, typesetMath: false },
  }).then(overlay);
}

/** Ask for the picture of another view. @param {View} change */
export async function look(change) {
  const [ticket, fit, view] = [++latest, state.fit, { ...state.view, ...change }];
  if (!fit) return;
  const answer = await work("picture", { ...shown(), view });
  if (ticket !== latest || fit !== state.fit) return;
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
  },
);
watch(() => [state.fit, state.view, state.theme], draw);
new ResizeObserver(draw).observe(plot);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
