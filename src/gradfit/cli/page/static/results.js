/** What stands beside the plot: the model, the warnings, the report's tables and the runners-up. */
import { aside, byId, fill, grid, make } from "./dom.js";
import { useModel } from "./model.js";
import { parameters } from "./parameters.js";
import { work } from "./server.js";
import { shown, spec, state, update, watch } from "./store.js";

const [FEW_RIVALS, FEW_WARNINGS] = [4, 1];
const PATIENCE_MS = 60; // Most accounts come sooner, and then the table changes only once.
const GAP = new Intl.NumberFormat("en", { notation: "compact" });
const accounts = /** @type {WeakMap<Fit, Account>} */ (new WeakMap());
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

/** @param {Rival[]} all @param {Rival} first */
function rivals(all, first) {
  const buttons = all.map(({ model, behind }) => {
    const margin = model === first.model ? "first choice" : `${GAP.format(behind ?? Infinity)} behind`;
    const look = { className: "rival plain", ariaLabel: `Use ${model}`, onclick: () => useModel(model) };
    return make("button", look, make("code", {}, model), aside(margin));
  });
  const rest = buttons.splice(FEW_RIVALS);
  const heading = make(
    "h2",
    {},
    "Runners-up ",
    aside(spec().model ? "of the automatic fit" : "a gap of 10 or more is decisive"),
  );
  return make(
    "section",
    { id: "rivals" },
    heading,
    ...buttons,
    rest.length > 0 && folded("More models", ...rest),
  );
}

/** Only the values, until the rest has come. @param {Fit} fit @returns {Account} */
function interim({ values }) {
  const rows = Object.entries(values).map(([name, [, value]]) => [name, value, "…", "", ""]);
  return { status: "The intervals are not known yet.", rows, warnings: [], notes: [], tables: [] };
}

function show() {
  const { fit } = state;
  if (!fit) return fill("results", aside(state.wish ? "Fitting…" : "There is no fit yet."));
  const { status, rows, tables, notes, result, ...account } = accounts.get(fit) ?? interim(fit);
  const ranking = state.steps[state.at].rivals ?? [];
  const others = ranking.filter(({ model }) => model !== fit.model);
  const warnings = account.warnings.map((text) => make("p", { className: "warning" }, text));
  const rest = warnings.length > FEW_WARNINGS + 1 ? warnings.splice(FEW_WARNINGS) : [];
  /** @param {Listing} table */
  const listed = ({ header, rows, numeric }) => grid(header, rows, (k) => (numeric[k] ? "number" : ""));
  const list = () => byId("results").querySelector("#parameters .scroll");
  const top = list()?.scrollTop;
  fill(
    "results",
    make("code", { id: "chosen", title: fit.model }, fit.model),
    make(
      "p",
      { id: "status", role: "status", className: result && (result.converged ? "good" : "bad") },
      status,
    ),
    ...warnings,
    rest.length > 0 && folded(`${rest.length} more warnings`, ...rest),
    parameters(rows, fit, show),
    result && others.length > 0 && rivals(others, ranking[0]),
    ...tables.map((table) => folded(table.title, listed(table))),
    notes.length > 0 && folded("Notes", make("ul", {}, ...notes.map((text) => make("li", {}, text)))),
  );
  list()?.scrollTo({ top });
}

async function refresh() {
  const { fit, wish } = state;
  if (fit && wish) return;
  if (!fit || accounts.has(fit)) return show();
  const timer = setTimeout(show, PATIENCE_MS);
  byId("results").ariaBusy = "true";
  const account = await work("report", shown());
  clearTimeout(timer);
  if (!account.error) accounts.set(fit, account);
  if (fit !== state.fit) return;
  if (account.result?.ranking.length) state.steps[state.at].rivals = account.result.ranking;
  if (account.error && !account.error.isCancelled) update({ problem: account.error });
  show();
  byId("results").ariaBusy = "false";
}

watch(() => [state.fit, state.wish], refresh);
