/** The table of parameters, in which each can be fixed, bounded, tied, shared or given a prior. */
import { button, field, grid, make, row, toggle } from "./dom.js";
import { edit, problemOf, spec } from "./store.js";

const HEADER = ["name", "value", "fix", "95 % interval", "std. error"];
let unfolded = "";

/** @param {string} name @param {Constraint} option @param {string | null} text */
const constrain = (name, option, text) => edit({ do: "constrain", name, option, text });

/** What the specification says of a parameter. @param {string} name @param {Constraint} option */
const said = (name, option) =>
  spec()
    [option]?.find((text) => text.startsWith(`${name}=`))
    ?.slice(name.length + 1);

/** @param {string} name */
const priorOf = (name) => said(name, "prior")?.replace(":", " ± ");

/** @param {string} name @param {Fit} fit */
function more(name, fit) {
  const ends = (said(name, "bound") ?? ":").split(":");
  const bounds = ["Lower", "Upper"].map((side, k) => {
    /** @param {string} text */
    const enter = (text) => {
      ends[k] = text;
      constrain(name, "bound", ends.some(Boolean) ? ends.join(":") : null);
    };
    return field(`${side} bound of ${name}`, ends[k], enter, { placeholder: k ? "∞" : "−∞" });
  });
  const look = { className: "tie", placeholder: "a formula of others" };
  const tie = field(
    `Tie ${name}`,
    said(name, "tie") ?? "",
    (text) => constrain(name, "tie", text || null),
    look,
  );
  const prior = field(
    `Prior of ${name}`,
    priorOf(name) ?? "",
    (text) => constrain(name, "prior", text.replace(/\s*(±|\+\/?-)\s*|\s+/, ":") || null),
    { className: "tie", placeholder: "mean +- deviation" },
  );
  const role = fit.shareable[name];
  /** @param {boolean} on */
  const share = (on) => constrain(role, "share", on ? "" : null);
  return row(
    make("label", {}, "Bounds", bounds[0], "to", bounds[1]),
    make("label", {}, "Tied to", tie),
    make("label", { title: "An earlier measurement and its error" }, "Prior", prior),
    role && toggle(`Share ${role}`, Boolean(spec().share?.includes(role)), share),
  );
}

/** @param {string[][]} rows @param {Fit} fit @param {() => void} redraw */
export function parameters(rows, fit, redraw) {
  const lines = rows.map(([name, value, ...rest]) => {
    /** @param {string} text */
    const enter = (text) =>
      text.startsWith("=") ? constrain(name, "tie", text.slice(1)) : constrain(name, "fix", text || null);
    const unfold = () => {
      unfolded = unfolded === name ? "" : name;
      redraw();
    };
    const bound = said(name, "bound")?.replace(/^(.*):(.*)$/, (_, a, b) => `${a || "−∞"} to ${b || "∞"}`);
    const remark = rest.at(-1) || bound || priorOf(name)?.replace(/^/, "prior ");
    const title = "Type a number to fix it, or = and a formula to tie it.";
    const look = {
      className: "name",
      ariaLabel: `Bound, tie or share ${name}`,
      title: "Bound, tie or share it, or give it a prior",
    };
    const hold = (/** @type {boolean} */ on) => enter(on ? fit.values[name][0] : "");
    const opener = button(name, unfold, { ...look, ariaExpanded: `${unfolded === name}` });
    return [
      make("span", {}, opener, remark && remark !== "fixed" && make("small", {}, remark)),
      field(`Value of ${name}`, value, enter, { className: "value", title }),
      toggle("", rest.at(-1) === "fixed", hold, `Fix ${name}`),
      ...rest.slice(0, -1),
    ];
  });
  const table = grid(HEADER, lines, (k) => (k ? "number" : ""));
  const [nodes, problem] = [table.querySelectorAll("tbody tr"), problemOf("constrain")];
  /** @param {unknown} name @param {HTMLElement} content */
  const below = (name, content) => {
    const line = make("tr", { className: "more" }, make("td", { colSpan: HEADER.length }, content));
    nodes[rows.findIndex(([own]) => own === name || fit.shareable[own] === name)]?.after(line);
  };
  if (problem) below(problem.edit?.name, make("p", { className: "problem", role: "alert" }, problem.message));
  below(unfolded, more(unfolded, fit));
  return make("section", { id: "parameters" }, make("h2", {}, "Parameters"), table);
}
