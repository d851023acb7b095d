/** A number above each peak, by which it is moved or removed. */
import { button, byId, fill, make, place } from "./dom.js";
import { pixelsOf } from "./gestures.js";
import { drawn, scale } from "./plot.js";
import { edit } from "./store.js";

const [CLEARANCE, STRIDE] = [19, 6]; // In pixels.
const FEW = 15; // More peaks show their numbers only when they are pointed at.
const HOW = "Drag it, or use ← → and Enter. With Shift it is fixed there. Delete removes it.";
let isHeld = false;

/** @param {Handle} peak */
function handle(peak) {
  const [across, up] = [scale("x"), scale("y")];
  const home = across.pixel(peak.x);
  const top = up.pixel(peak.y) + (peak.isDip ? CLEARANCE : -CLEARANCE);
  let left = home;
  const remove = () => edit({ do: "remove", center: peak.x });
  const grip = make("button", { ariaLabel: `Peak ${peak.number}`, title: HOW }, peak.number);
  const cross = button("×", remove, { className: "remove", ariaLabel: `Remove peak ${peak.number}` });
  const node = make(
    "div",
    { className: drawn.handles.length > FEW ? "handle small" : "handle", hidden: !across.holds(home) },
    grip,
    cross,
  );
  /** @param {number} pixel */
  const slide = (pixel) => {
    left = Math.max(across.start, Math.min(across.start + across.length, pixel));
    place(node, { left, top: Math.max(up.start, Math.min(up.start + up.length, top || 0)) });
  };
  /** @param {{shiftKey: boolean}} event */
  const drop = ({ shiftKey }) => {
    isHeld = false;
    if (Math.abs(left - home) > 2)
      edit({ do: "move", center: peak.x, x: across.value(left), stays: shiftKey });
  };
  node.onpointerdown = (event) => event.stopPropagation();
  grip.onpointerdown = (event) => {
    isHeld = true;
    grip.setPointerCapture(event.pointerId);
  };
  grip.onpointermove = (event) => grip.hasPointerCapture(event.pointerId) && slide(pixelsOf(event).x);
  grip.onlostpointercapture = drop;
  grip.onkeydown = (event) => {
    if (event.key === "Delete" || event.key === "Backspace") remove();
    else if (event.key === "Enter") drop(event);
    else slide(left + ({ ArrowLeft: -STRIDE, ArrowRight: STRIDE }[event.key] ?? 0));
  };
  slide(home);
  return node;
}

byId("plot").addEventListener("drawn", () => isHeld || fill("handles", ...drawn.handles.map(handle)));
