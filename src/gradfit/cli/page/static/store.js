/** What is on show, the history of specifications behind it, and the one way to change either. */
import { ask, isWorking, work } from "./server.js";

/** @typedef {{step: Step, edits: Edit[], at?: number}} Wish `at` is the step's place, if it has one. */

export const state = {
  files: /** @type {string[]} */ ([]),
  options: /** @type {Options} */ ({}),
  limit: 0,
  steps: /** @type {Step[]} */ ([]),
  at: -1,
  view: /** @type {View} */ ({ band: "confidence" }),
  wish: /** @type {Wish | null} */ (null),
  sheet: /** @type {Sheet | null} */ (null),
  fit: /** @type {Fit | null} */ (null),
  problem: /** @type {Problem | null} */ (null),
  tab: "plot-tab",
  theme: "",
  draft: "", // A formula that has not been fitted yet.
};

const READING = ["sheet", "table", "decimal", "dayfirst", "layout", "missing"];
const POINTS = [...READING, "x", "y", "group", "where", "range"];
const SAVING_MS = 150; // The history is saved in a pause, so that no refit waits for it.
let [latest, revision, saving, sheetKey] = [0, 0, 0, ""];
const changes = new EventTarget();

/** @returns {Spec} */
export const spec = () => state.steps[state.at]?.spec ?? {};

export const isDark = () =>
  state.theme ? state.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;

/** The problem, if it came from this kind of edit. @param {string} kind */
export const problemOf = (kind) => (state.problem?.edit?.do === kind ? state.problem : null);

/** What a request about the fit on show says. */
export const shown = () => ({ file: state.steps[state.at].file, spec: spec(), view: state.view });

/** Draw a part again whenever one of the things that it shows is another.
 * @param {() => unknown[]} things @param {() => void} draw */
export function watch(things, draw) {
  let before = /** @type {unknown[] | null} */ (null);
  changes.addEventListener("change", () => {
    const [old, now] = [before, things()];
    before = now;
    if (!old || now.some((thing, k) => thing !== old[k])) draw();
  });
}

/** @param {Partial<typeof state>} change */
export function update(change) {
  document.documentElement.style.colorScheme = Object.assign(state, change).theme;
  changes.dispatchEvent(new Event("change"));
  clearTimeout(saving);
  saving = setTimeout(save, SAVING_MS);
}

function save() {
  const { steps, at, view, wish, tab, theme, draft } = state;
  if (saving) ask("history", { revision: ++revision, steps, at, view, wish, tab, theme, draft });
  saving = 0;
}
// The event comes before the request for the new page, so that finds the latest history.
addEventListener("beforeunload", save);

/** @param {Step | undefined} step @param {string[]} names */
const keyOf = (step, names) =>
  JSON.stringify([step?.file, ...names.map((name) => Reflect.get(step?.spec ?? {}, name) ?? null)]);

/** Fit a step with some edits. Only the latest wish is granted, so a late answer replaces nothing.
 * @param {Wish} wish */
async function pursue(wish) {
  const [ticket, before, { file }] = [++latest, state.steps[state.at], wish.step];
  update({ wish, problem: null });
  if (isWorking()) await ask("cancel", {});
  const target = {
    file,
    spec: Object.assign({}, wish.step.spec, ...wish.edits.filter((e) => e.do === "set")),
  };
  const isAlike =
    keyOf(target, POINTS) === keyOf(before, POINTS) && !wish.edits.some(({ option }) => option === "range");
  const view = isAlike ? state.view : { band: state.view.band };
  let sheet = state.sheet;
  if (keyOf(target, READING) !== sheetKey) {
    const { do: _, ...spec } = target.spec;
    const read = await work("table", { file, spec: wish.step.spec && spec });
    sheet = read.error ? null : read;
    if (ticket === latest && !state.fit) update({ sheet }); // Something to look at during a long search.
  }
  if (ticket !== latest) return;
  const answer = await work("fit", { file, spec: wish.step.spec, edits: wish.edits, view });
  if (ticket !== latest) return;

  /** @type {Step[]} */
  const made = (answer.steps ?? [wish.step.spec]).map((/** @type {Spec} */ spec) => ({ file, spec }));
  const last = made[made.length - 1];
  const problem = answer.error
    ? { ...answer.error, step: last, isRead: !!sheet, edit: wish.edits.at(-1) }
    : null;
  if (problem && state.fit && (wish.edits.length || wish.at === undefined))
    return update({ wish: null, problem });
  // A chosen model has no runners-up of its own, so it keeps those among which it was chosen.
  if (isAlike && `${answer.columns?.y}` === `${state.fit?.columns.y}`) last.rivals = wish.step.rivals;
  let { steps } = state;
  if (wish.at === undefined) steps = [...steps.slice(0, state.at + 1), ...made.slice(wish.edits.length && 1)];
  else if (wish.edits.length) steps = [...steps.slice(0, wish.at + 1), ...made.slice(1)];
  else steps = steps.with(wish.at, { ...wish.step, spec: last.spec });
  const at = wish.edits.length ? steps.length - 1 : (wish.at ?? steps.length - 1);
  sheetKey = keyOf(last, READING);
  if (before !== wish.step || wish.edits.length) state.draft = "";
  update({ wish: null, steps, at, view, sheet, problem, fit: problem ? null : answer });
}

/** An edit that comes before the last is answered goes on from that one. @param {Edit} change */
export function edit(change) {
  const edits = [...(state.wish?.at === state.at ? state.wish.edits : []), change];
  return pursue({ step: state.steps[state.at], at: state.at, edits });
}

/** @param {Spec} options */
export const set = (options) => edit({ do: "set", ...options });

/** Go to another file or reading. If it gives no fit, the last good one stays unless it is `insisted` on.
 * @param {Step} step */
export function open(step, insisted = false) {
  if (state.fit && !insisted) return pursue({ step, edits: [] });
  update({ steps: [...state.steps.slice(0, state.at + 1), step], at: state.at + 1, fit: null, sheet: null });
  sheetKey = "";
  return pursue({ step, edits: [], at: state.at });
}

export function cancel() {
  latest++;
  ask("cancel", {});
  update({
    wish: null,
    problem: state.fit ? null : { message: "The fit was cancelled. Type a model, or choose Automatic." },
  });
}

/** Undo is -1 and redo is 1. @param {number} by */
export function travel(by) {
  if (state.wish?.edits.length && by < 0) return cancel();
  const at = (state.wish?.at ?? state.at) + by;
  if (state.steps[at]) pursue({ step: state.steps[at], edits: [], at });
}

export async function resume() {
  const { files, history, limit, error } = await ask("session");
  if (error) return update({ problem: error });
  const { revision: last, wish, ...kept } = history;
  revision = last;
  update({ ...kept, files, limit, wish, options: await work("options", {}) });
  if (state.at >= 0) await pursue({ step: state.steps[state.at], edits: [], at: state.at });
  else if (files.length) await open({ file: 0, spec: null });
  if (wish && (wish.edits.length || wish.at !== state.at)) pursue(wish);
}
