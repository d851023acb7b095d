/** The model and the controls around the plot: the formula, shape, background, loss, windows and axes. */
import { button, byId, field, fill, make, picker, toggle } from "./dom.js";
import { look, scale } from "./plot.js";
import { edit, problemOf, set, spec, state, update, watch } from "./store.js";

const formula = /** @type {HTMLTextAreaElement} */ (byId("model"));
const WINDOWS = /** @type {const} */ ({ range: "Range", exclude: "Excluded", omit: "Left out" });

/** @param {string} text */
export const useModel = (text) => edit({ do: "model", text });

function submit() {
  formula.defaultValue = formula.value;
  useModel(formula.value.trim().replace(/;?\s*\n\s*/g, "; ") || "auto");
}

/** The library's message ends in an excerpt with a caret below it. */
function showProblem() {
  const message = problemOf("model")?.message ?? "";
  const [, words = message, excerpt, indent] =
    message.match(/^(.*) At character \d+:\n {2}(.*)\n {2}( *)\^$/s) ?? [];
  const at = indent?.length;
  const marked = excerpt && [
    excerpt.slice(0, at),
    make("mark", {}, excerpt[at] ?? " "),
    excerpt.slice(at + 1),
  ];
  fill("model-problem", words, marked && make("pre", {}, ...marked));
  byId("model-problem").hidden = !message;
  formula.ariaInvalid = String(Boolean(message));
  const start = formula.value === formula.defaultValue ? formula.value.indexOf(excerpt) : -1;
  if (excerpt && start >= 0) formula.setSelectionRange(start + at, start + at + 1);
}

function showModel() {
  const [{ fit, options }, isAutomatic] = [state, !spec().model];
  // What is being typed is not overwritten by the answer to something earlier.
  if (!problemOf("model") && (document.activeElement !== formula || formula.value === formula.defaultValue)) {
    formula.defaultValue = fit?.model ?? spec().model ?? "";
    formula.value = state.draft || formula.defaultValue;
  }
  byId("automatic").ariaPressed = String(isAutomatic);
  if (!options.models) return;
  const models = Object.keys(options.models).map((name) => [name, name.replaceAll("_", " ")]);
  const backgrounds = [["", "none"], ...options.backgrounds];
  const hasPeaks = Boolean(fit?.shapes.length);
  fill(
    "choices",
    picker(
      "Curve",
      models,
      options.models[fit?.model ?? ""] ? (fit?.model ?? "") : hasPeaks ? "peaks" : "",
      useModel,
    ),
    fit &&
      hasPeaks &&
      picker("Shape", options.shapes, fit.shapes.join(", "), (shape) => edit({ do: "shape", shape })),
    fit &&
      hasPeaks &&
      picker("Background", backgrounds, fit.background, (background) =>
        edit({ do: "background", background }),
      ),
    picker("Loss", options.losses, spec().loss ?? "squares", (loss) => set({ loss, trials: null })),
  );
}

function showWindows() {
  const chips = /** @type {(keyof typeof WINDOWS)[]} */ (Object.keys(WINDOWS)).flatMap((option) =>
    (spec()[option] ?? []).map((text, k, all) => {
      /** @param {string} other */
      const change = (other) => set({ [option]: all.with(k, other).filter(Boolean) });
      const name = `${WINDOWS[option]} ${k + 1}`;
      const cross = button("×", () => change(""), { ariaLabel: `Remove: ${name}` });
      return make("span", { className: "chip" }, WINDOWS[option], field(name, text, change), cross);
    }),
  );
  fill("windows", ...chips);
}

function showView() {
  const bands = [["", "none"], "confidence", "prediction", "both"];
  byId("whole").hidden = !state.view.range;
  fill(
    "view",
    picker("Band", bands, state.view.band ?? "", (band) => look({ band })),
    toggle("log x", scale("x").isLog, (on) => look({ log_x: on, range: undefined })),
    toggle("log y", scale("y").isLog, (on) => look({ log_y: on })),
  );
}

formula.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey) return;
  event.preventDefault();
  submit();
};
formula.oninput = () => update({ draft: formula.value });
byId("refit").onclick = submit;
byId("automatic").onclick = () => useModel("auto");
byId("whole").onclick = () => look({ range: undefined });
byId("plot").addEventListener("scaled", showView);
watch(() => [state.fit, state.options, state.problem], showModel);
watch(() => [state.problem], showProblem);
watch(() => [spec(), state.problem], showWindows);
