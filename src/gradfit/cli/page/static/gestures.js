/** What the pointer and the keys do in the plot. */
import { byId, place } from "./dom.js";
import { find } from "./dots.js";
import { drawn, look, scale, zoomTo } from "./plot.js";
import { edit, state } from "./store.js";

const [REACH, LEAST_DRAG] = [9, 4]; // In pixels.
/** @type {Record<string, string>} */
const HINTS = {
  move: "Click a point to leave it out. Drag a peak's number to move it. Drag to pan, and scroll to zoom.",
  range: "Drag across the stretch to fit.",
  exclude: "Drag across the stretch to leave out.",
  add: "Click where the top of the new peak is.",
  keys: "← → go along the points, ten with Shift. Enter acts on one, or marks an end. + − 0 zoom.",
};
const [plot, ring, sweep] = [byId("plot"), byId("ring"), byId("sweep")];
let [tool, cursor] = ["move", { x: -1, y: -1 }];
let press = /** @type {{x: number, tool: string, isDrag: boolean} | null} */ (null);

/** @param {string} name */
export function take(name) {
  [tool, press, sweep.hidden] = [name, null, true];
  plot.dataset.tool = name;
  byId("hint").textContent = HINTS[name];
  for (const radio of byId("tools").querySelectorAll("input")) radio.checked = radio.value === name;
}

/** @param {MouseEvent} event */
export function pixelsOf(event) {
  const box = plot.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}

/** @param {import("./dots.js").Series} series */
const panelOf = (series) => Math.ceil(Number(series.axis.slice(1) || 1) / 2);

/** Residuals stand for their points, so an outlier can be clicked where it shows best. */
function dotAtCursor() {
  const dot = find(drawn.series, scale, (x, y) => Math.hypot(x - cursor.x, y - cursor.y), REACH);
  if (!dot?.series.isResidual) return dot;
  const twins = drawn.series.filter(
    (own) =>
      own.trace.name === dot.series.trace.name && !own.isResidual && panelOf(own) === panelOf(dot.series),
  );
  const series = twins.find(
    (own) => own.x.length === dot.series.x.length && own.x[dot.k] === dot.series.x[dot.k],
  );
  return series ? { series, k: dot.k } : null;
}

/** @param {{x: number, y: number}} pixels */
function point(pixels) {
  cursor = { ...cursor, ...pixels };
  const dot = press?.isDrag && press.tool === "move" ? null : dotAtCursor();
  const [x, y] = dot ? [dot.series.x[dot.k], dot.series.y[dot.k]] : [];
  ring.hidden = !dot;
  if (dot) place(ring, { left: scale("x").pixel(Number(x)), top: scale(dot.series.axis).pixel(Number(y)) });
  byId("place").textContent = dot ? [x, y].map((value) => Number(value?.toPrecision(7))).join(", ") : "";
  sweep.hidden = !press?.isDrag || press.tool === "move";
  if (press) place(sweep, { left: Math.min(press.x, cursor.x), width: Math.abs(cursor.x - press.x) });
}

function release() {
  const [across, up, dot, from] = [scale("x"), scale("y"), dotAtCursor(), press];
  [press, sweep.hidden] = [null, true];
  if (from?.isDrag) {
    if (from.tool !== "move")
      edit({ do: "window", option: from.tool, ends: [from.x, cursor.x].map(across.value) });
  } else if (tool === "add") {
    if (across.holds(cursor.x) && up.holds(cursor.y))
      edit({ do: "add", x: across.value(cursor.x), y: up.value(cursor.y) });
  } else if (dot)
    edit({ do: "point", x: dot.series.x[dot.k], y: dot.series.y[dot.k], out: dot.series.isOut });
}

/** @param {number} factor @param {number} middle */
function zoom(factor, middle) {
  const { start, length } = scale("x");
  zoomTo(middle + (start - middle) * factor, middle + (start + length - middle) * factor);
}

/** @param {number} pixels */
function pan(pixels) {
  const { start, length } = scale("x");
  zoomTo(start + pixels, start + length + pixels);
}

/** To the next point on one side. Replicates have the same x, and go from the top. @param {number} side */
function step(side) {
  const [across, series] = [scale("x"), drawn.series.filter((own) => !own.isResidual)];
  const ahead = (/** @type {number} */ x, /** @type {number} */ y) =>
    side * (x - cursor.x + (y - cursor.y) * 1e-9);
  const dot = find(series, scale, (x, y) => (ahead(x, y) > 0 ? ahead(x, y) : Infinity));
  if (!dot) return;
  const [x, y] = [across.pixel(dot.series.x[dot.k]), scale(dot.series.axis).pixel(dot.series.y[dot.k])];
  Object.assign(cursor, { x, y });
}

plot.onpointerdown = (event) => {
  if (event.button || !state.fit) return;
  plot.setPointerCapture(event.pointerId);
  const dragging = event.shiftKey ? "range" : event.altKey ? "exclude" : tool === "add" ? "move" : tool;
  press = { x: pixelsOf(event).x, tool: dragging, isDrag: false };
  point(pixelsOf(event));
};
plot.onpointermove = (event) => {
  const pixels = pixelsOf(event);
  if (press) press.isDrag ||= Math.abs(pixels.x - press.x) > LEAST_DRAG;
  if (press?.isDrag && press.tool === "move") pan(cursor.x - pixels.x);
  if (drawn.series.length) point(pixels);
};
plot.onpointerup = () => press && release();
plot.onpointercancel = () => take(tool);
plot.onpointerleave = () => point({ x: -REACH, y: -REACH });
plot.onwheel = (event) => {
  const [{ scrollHeight, clientHeight }, isUpright] = [byId("plot-tab"), !event.deltaX];
  if (scrollHeight > clientHeight && isUpright && !event.ctrlKey) return; // It leads to the other responses.
  event.preventDefault();
  if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX);
  else zoom(Math.exp(Math.max(-0.3, Math.min(0.3, event.deltaY / 300))), pixelsOf(event).x);
};
plot.onfocus = () => {
  if (plot.matches(":focus-visible")) byId("hint").textContent = HINTS.keys;
};
plot.onkeydown = (event) => {
  if (event.target !== plot || event.ctrlKey || event.metaKey || !state.fit) return;
  const [across, side] = [scale("x"), { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
  const middle = across.holds(cursor.x) ? cursor.x : across.start + across.length / 2;
  if (side && event.altKey) pan((side * across.length) / 5);
  else if (side) for (let k = event.shiftKey ? 10 : 1; k > 0; k--) step(side);
  else if ("+=-".includes(event.key)) zoom(event.key === "-" ? 1.5 : 1 / 1.5, middle);
  else if (event.key === "0") look({ range: undefined });
  else if (event.key !== "Enter") return;
  else if (!press && ["range", "exclude"].includes(tool)) press = { x: cursor.x, tool, isDrag: true };
  else release();
  event.preventDefault();
  point(cursor);
};
plot.addEventListener("drawn", () => point(cursor));
byId("tools").onchange = (event) => take(/** @type {HTMLInputElement} */ (event.target).value);
take(tool);
