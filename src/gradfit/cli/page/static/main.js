/** The frame of the page: its tabs, messages, theme and keys. Each other module watches the store itself. */
import "./files.js";
import "./columns.js";
import "./handles.js";
import "./results.js";
import "./takeaway.js";
import { button, byId, fill } from "./dom.js";
import { take } from "./gestures.js";
import { isWorking } from "./server.js";
import { cancel, isDark, open, problemOf, resume, state, travel, update, watch } from "./store.js";

/** @type {Record<string, string>} */
const TOOLS = { v: "move", r: "range", e: "exclude", p: "add" };
const tabs = [...byId("tabs").querySelectorAll("button")];
/** @param {Element} tab */
const panelOf = (tab) => tab.getAttribute("aria-controls") ?? "";

/** A question comes with its answers. Faults in the formula or in a parameter's row are shown there. */
function showProblem() {
  const {
    message = "",
    choices = {},
    step,
  } = problemOf("model") || problemOf("constrain") ? {} : (state.problem ?? {});
  const answers = Object.entries(choices).map(([text, change]) =>
    button(text, () => step && open({ file: step.file, spec: { ...step.spec, ...change } })),
  );
  const isElsewhere = step && state.fit && state.problem?.isRead && !state.problem.edit;
  const dismiss = button("×", () => update({ problem: null }), { className: "plain", ariaLabel: "Dismiss" });
  fill(
    "notice",
    message,
    ...answers,
    isElsewhere && button("See its table", () => open(step, true)),
    dismiss,
  );
  byId("notice").hidden = !message;
  byId("notice").classList.toggle("question", answers.length > 0);
}

function showFrame() {
  for (const tab of tabs) {
    const isShown = panelOf(tab) === (state.fit ? state.tab : "table-tab");
    Object.assign(tab, { ariaSelected: String(isShown), disabled: !state.fit && !isShown });
    byId(panelOf(tab)).hidden = !isShown;
  }
  byId("undo").toggleAttribute("disabled", state.at < 1 && !state.wish?.edits.length);
  byId("redo").toggleAttribute("disabled", state.at >= state.steps.length - 1);
  document.body.ariaBusy = String(Boolean(state.wish));
}

for (const tab of tabs) tab.onclick = () => update({ tab: panelOf(tab) });
byId("undo").onclick = () => travel(-1);
byId("redo").onclick = () => travel(1);
byId("cancel").onclick = cancel;
byId("theme").onclick = () => update({ theme: isDark() ? "light" : "dark" });
document.onkeydown = (event) => {
  const [key, { target }] = [event.key.toLowerCase(), event];
  const isField =
    target instanceof HTMLTextAreaElement || (target instanceof HTMLInputElement && target.type === "text");
  const hasOwnUndo = isField && target.value !== target.defaultValue;
  if (key === "escape") return isWorking() ? cancel() : take("move");
  if (event.ctrlKey || event.metaKey) {
    if (hasOwnUndo || !["z", "y"].includes(key)) return;
    event.preventDefault();
    travel(key === "y" || event.shiftKey ? 1 : -1);
  } else if (TOOLS[key] && !isField && !event.altKey && !(target instanceof HTMLSelectElement))
    take(TOOLS[key]);
};
watch(() => [state.problem], showProblem);
watch(() => [state.fit, state.tab, state.wish, state.at], showFrame);
resume();
