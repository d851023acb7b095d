/** What stands beside the plot: the model, the warnings, the report's tables and the runners-up. */
import { aside, fill, grid, make } from "./dom.js";
import { useModel } from "./model.js";
import { parameters } from "./parameters.js";
import { state, watch } from "./store.js";

const [FEW_RIVALS, FEW_WARNINGS] = [4, 1];
const unfolded = new Set(["Quality of fit"]);

/** @param {string} title @param {HTMLElement[]} content */
function folded(title, ...content) {
  const node = make(
    "details",
    { open: unfolded.has(title) },
    make("summary", { ariaLabel: title }, title),
    ...content,
  );
  node.ontoggle = () => (node.open ? unfolded.add(title) : unfolded.delete(title));
  return node;
}

/** @param {Rival[]} all */
function rivals(all) {
  const buttons = all.map(({ model, behind }) => {
    const margin = behind
      ? `${Number(behind.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 1, notation: "compact" })} behind`
      : "first choice";
    const look = { className: "rival plain", ariaLabel: `Use ${model}`, onclick: () => useModel(model) };
    return make("button", look, make("code", {}, model), aside(margin));
  });
  const rest = buttons.splice(FEW_RIVALS);
  const heading = make("h2", {}, "Runners-up ", aside("over 10 behind is far"));
  return make(
    "section",
    { id: "rivals" },
    heading,
    ...buttons,
    rest.length > 0 && folded("More models", ...rest),
  );
}

function show() {
  const { fit } = state;
  if (!fit) return fill("results", aside(state.wish ? "Fitting…" : "There is no fit yet."));
  const others = state.steps[state.at].rivals?.filter(({ model }) => model !== fit.model) ?? [];
  const warnings = fit.warnings.map((text) => make("p", { className: "warning" }, text));
  const rest = warnings.length > FEW_WARNINGS + 1 ? warnings.splice(FEW_WARNINGS) : [];
  const tables = fit.tables.filter((table) => !table.title.startsWith("Models compared"));
  fill(
    "results",
    make("code", { id: "chosen" }, fit.model),
    make("p", { id: "status", role: "status", className: fit.result.converged ? "" : "failed" }, fit.status),
    ...warnings,
    rest.length > 0 && folded(`${rest.length} more warnings`, ...rest),
    parameters(fit, show),
    others.length > 0 && rivals(others),
    ...tables.map(({ title, header, rows, numeric }) =>
      folded(
        title,
        grid(header, rows, (k) => (numeric[k] ? "number" : "")),
      ),
    ),
    fit.notes.length > 0 &&
      folded("Notes", make("ul", { className: "quiet" }, ...fit.notes.map((text) => make("li", {}, text)))),
  );
}

watch(() => [state.fit ?? state.wish, state.problem], show);
