/** Taking the fit away: as files, as a command or Python, and to other curves. */
import { aside, button, byId, fill, grid, lastName, make, row } from "./dom.js";
import { ask, work } from "./server.js";
import { open, shown, state, update, watch } from "./store.js";

let isApplying = false;

/** @param {Blob} content @param {string} name */
function download(content, name) {
  const link = make("a", { href: URL.createObjectURL(content), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** @param {Fit} fit */
function exports(fit) {
  const name = lastName(fit.name);
  const stem = name.replace(/\.\w+$/, "");
  /** @param {string} text @param {string} kind */
  const offer = (text, kind, file = `${stem}-fit.${kind}`) =>
    button(text, async () => {
      const { blob, error } = await work("export", { ...shown(), kind });
      if (blob) download(blob, file);
      else if (!error.isCancelled) update({ problem: error });
    });
  /** @param {string} text @param {string} kind */
  const table = (text, kind) => offer(text, kind, `${stem}-${kind}.csv`);
  /** @param {string} title @param {import("./dom.js").Child[]} content */
  const line = (title, ...content) => make("section", {}, row(make("h2", {}, title), ...content));
  /** @param {string} title @param {"command" | "python"} id */
  const code = (title, id) => {
    const copy = () => navigator.clipboard.writeText(fit[id]).then(() => copier.replaceChildren("Copied"));
    const copier = button("Copy", copy, { ariaLabel: `Copy the ${title}` });
    return make("section", {}, row(make("h2", {}, title), copier), make("pre", { id }, fit[id]));
  };
  return [
    line(
      "Figure",
      offer("PNG", "png"),
      offer("SVG", "svg"),
      offer("PDF", "pdf"),
      aside("with the zoom, axes and band of the plot"),
    ),
    line(
      "Tables",
      table("Parameters", "parameters"),
      fit.shapes.length > 0 && table("Peaks", "peaks"),
      table("Points and curves", "components"),
      aside("as CSV"),
    ),
    line(
      "Whole",
      offer("HTML report", "html"),
      offer("Saved fit", "json"),
      aside("A saved fit opens here again, and with gradfit.load."),
    ),
    line(
      "Data",
      offer(name, "data", name),
      aside("The command and the Python read this file, and give exactly this result."),
    ),
    code("Command", "command"),
    code("Python", "python"),
  ];
}

/** @param {Fit} fit */
async function applyToOthers(fit) {
  fill("others-tab", aside("Fitting…"));
  isApplying = true;
  /** @type {{curves: Curve[], csv: string, error?: Problem}} */
  const { curves, csv, error } = await work("others", shown());
  isApplying = false;
  if (fit !== state.fit) return;
  if (error) return fill("others-tab", aside(error.message));
  const names = [...new Set(curves.flatMap(({ cells }) => Object.keys(cells)))];
  const rows = curves.map(({ name, file, spec, cells, remark }) => {
    const visit = () => open({ file, spec }).then(() => update({ tab: "plot-tab" }));
    return [button(name, visit, { className: "link" }), ...names.map((own) => cells[own]), aside(remark)];
  });
  const words =
    "is fitted to each column like y, and to each file that you open. Click a name to see its fit.";
  fill(
    "others-tab",
    row(
      button("Download CSV", () => download(new Blob([csv]), "curves.csv")),
      aside(make("code", {}, fit.model), ` ${words}`),
    ),
    grid(["curve, with 95 % intervals", ...names, ""], rows, (k) => (names[k - 1] ? "number" : "")),
  );
}

watch(
  () => [state.fit, state.tab, state.files],
  () => {
    if (state.fit && state.tab === "export-tab") fill("export-tab", ...exports(state.fit));
    if (state.fit && state.tab === "others-tab") applyToOthers(state.fit);
    // A zoom or an export would have to wait for them. Intervals that are still to come must not be lost.
    else if (isApplying && !state.wish && byId("results").ariaBusy !== "true") ask("cancel", {});
  },
);
