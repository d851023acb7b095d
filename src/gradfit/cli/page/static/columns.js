/** The table as it was read, and the choice of its sheet, columns and rows. */
import { aside, button, fill, grid, make, picker, row, toggle } from "./dom.js";
import { work } from "./server.js";
import { open, set, shown, spec, state, watch } from "./store.js";

const ROWS_AT_ONCE = 100;

const [NONE, AUTOMATIC] = [
  ["", "none"],
  ["", "automatic"],
];

/** Counts may be successes out of a number of trials. @param {Sheet} sheet @param {string[]} keys */
const isWhole = ({ columns }, keys) =>
  columns.some(({ key, cells }) => keys.includes(key) && cells.every((cell) => /^\d*$/.test(cell)));

/** @param {Sheet} sheet */
function pickers(sheet) {
  const [now, used] = [spec(), state.fit?.columns];
  const [x, y, sigma] = [used?.x ?? now.x ?? [], used?.y ?? now.y ?? [], used?.sigma[0] ?? now.sigma];
  const numeric = sheet.columns.filter(({ isText }) => !isText).map(({ key, label }) => [key, label]);
  const spare = numeric.filter(([key]) => ![...x, ...y].includes(key));
  /** The columns of labels, but for these. @param {string[]} taken */
  const labels = (taken) => sheet.columns.filter(({ key, levels }) => levels[1] && !taken.includes(key));
  // A column of numbered groups may have been taken for x, which the user has not chosen.
  const groups = labels([...(now.x ?? []), ...(now.y ?? [])]).map(({ key }) => key);
  const rows = labels([...x, ...y]).flatMap(({ key, levels }) => levels.map((level) => `${key}=${level}`));
  const tables = sheet.tables.map((place, k) => [String(k + 1), `${k + 1}: ${place}`]);
  /** Another table has other columns, so nothing else is kept. @param {Spec} spec */
  const reread = (spec) => open({ file: shown().file, spec });
  /** @param {string} key */
  const pickX = (key) =>
    set({ x: key ? [key] : null, y: y.includes(key) ? x : y, range: null, exclude: null });
  return [
    sheet.sheets.length > 1 && picker("Sheet", sheet.sheets, sheet.sheet, (sheet) => reread({ sheet })),
    tables.length > 1 &&
      picker("Table", tables, `${now.table ?? ""}`, (k) => reread({ sheet: now.sheet, table: +k })),
    picker("x", now.x ? [...numeric, AUTOMATIC] : numeric, x.join(", ") || (used ? "row number" : ""), pickX),
    picker("y", now.y ? [...numeric, AUTOMATIC] : numeric, y.join(", "), (key) =>
      set({ y: key ? [key] : null }),
    ),
    spare.length > 0 && picker("Also", spare, "", (key) => set({ x, y: [...y, key] })),
    spare.length > 0 &&
      picker("Errors", [NONE, ...spare], sigma ?? "", (key) => set({ sigma: key || null, sigma_x: null })),
    spare.length > 0 &&
      (now.loss === "binomial" || isWhole(sheet, y)) &&
      picker("Out of", [NONE, ...spare], used?.trials[0] ?? "", (key) =>
        set({ trials: key || null, sigma: null, loss: key ? "binomial" : "squares" }),
      ),
    !!sigma &&
      spare.length > 1 &&
      picker("in x", [NONE, ...spare], now.sigma_x ?? "", (key) => set({ sigma_x: key || null })),
    !!sigma && toggle("relative", !!now.relative_sigma, (on) => set({ relative_sigma: on })),
    groups.length > 0 &&
      picker("Group", [NONE, ...groups], now.group ?? "", (key) => set({ group: key || null })),
    rows.length > 0 &&
      picker("Rows", [["", "all"], ...rows], now.where?.[0] ?? "", (own) =>
        set({ where: own ? [own] : null }),
      ),
  ];
}

/** @param {Sheet} sheet @param {number} first */
function showTable({ columns, length }, first) {
  const roles = columns.map(({ key }) =>
    Object.entries(state.fit?.columns ?? {}).find(([, own]) => own.includes(key)),
  );
  const header = columns.map(({ label, doubt }, k) =>
    make("span", { title: doubt }, make("b", {}, roles[k] ? `${roles[k][0]} · ` : ""), label),
  );
  const rows = (columns[0]?.cells ?? []).map((_, k) => [
    aside(`${first + k + 1}`),
    ...columns.map((c) => (c.doubt ? "?" : c.cells[k])),
  ]);
  /** @param {string} text @param {number} row */
  const turn = (text, row) => {
    const go = async () => {
      const [before, page] = [state.sheet, await work("table", { ...shown(), row })];
      if (!page.error && before === state.sheet) showTable(page, row);
    };
    return button(text, go, { disabled: row < 0 || row >= length || row === first });
  };
  const last = ROWS_AT_ONCE * Math.floor((length - 1) / ROWS_AT_ONCE);
  const turns = [
    turn("Previous", first - ROWS_AT_ONCE),
    turn("Next", first + ROWS_AT_ONCE),
    turn("Last", last),
  ];
  fill(
    "table-tab",
    row(
      aside(`${length.toLocaleString("en")} rows of ${columns.length} columns, as they were read`),
      ...(last > 0 ? turns : []),
    ),
    grid(
      ["row", ...header],
      rows,
      (k) => `${columns[k - 1]?.isText ? "" : "number"} ${roles[k - 1] ? "used" : ""}`,
    ),
  );
}

watch(
  () => [state.sheet, state.fit, spec(), state.problem],
  () => fill("columns", ...(state.sheet ? pickers(state.sheet) : [])),
);
watch(
  () => [state.sheet, state.fit, state.tab],
  () =>
    state.sheet && (state.tab === "table-tab" || !state.fit) ? showTable(state.sheet, 0) : fill("table-tab"),
);
