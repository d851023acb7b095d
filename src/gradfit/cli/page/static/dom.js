/** Building the page's parts. Text only ever becomes text nodes, so no name or formula is read as HTML. */

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {NoInfer<Partial<HTMLElementTagNameMap[Tag]>>} properties @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]} */
export function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => typeof child === "string" || child instanceof Node));
  return node;
}

/** Replace a part's content. A control of the same name keeps the focus, and what was being typed in it.
 * @param {string} id @param {Child[]} children */
export function fill(id, ...children) {
  const [part, active] = [byId(id), document.activeElement];
  const name = part.contains(active) && active?.getAttribute("aria-label");
  if (active instanceof HTMLInputElement && name) active.onblur = null; // Its removal is no entry.
  part.replaceChildren(...make("div", {}, ...children).childNodes);
  const heir = name && part.querySelector(`[aria-label="${CSS.escape(name)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
  if (heir instanceof HTMLInputElement && active instanceof HTMLInputElement && heir.type === "text") {
    if (active.value === active.defaultValue) heir.select();
    else heir.value = active.value;
  }
}

/** @param {string} text @param {() => unknown} onclick @param {Partial<HTMLButtonElement>} more */
export const button = (text, onclick, more = {}) =>
  make("button", { onclick, ariaLabel: text, ...more }, text);

/** @param {string} ariaLabel @param {string} defaultValue @param {(text: string) => unknown} enter
 * @param {Partial<HTMLInputElement>} more */
export function field(ariaLabel, defaultValue, enter, more = {}) {
  const node = make("input", { ariaLabel, defaultValue, spellcheck: false, ...more });
  const commit = () => {
    if (node.value === node.defaultValue) return;
    node.defaultValue = node.value;
    enter(node.value.trim());
  };
  node.onblur = commit;
  node.addEventListener("keydown", ({ key }) => key === "Enter" && commit());
  return node;
}

/** @param {string} text @param {boolean} checked @param {(on: boolean) => unknown} change */
export function toggle(text, checked, change, ariaLabel = text) {
  const box = make("input", { type: "checkbox", ariaLabel, checked, onchange: () => change(box.checked) });
  return make("label", {}, box, text);
}

/** @param {string} label @param {(string | string[])[]} choices Each is a value, or a value and its text.
 * @param {string} value @param {(value: string) => unknown} change */
export function picker(label, choices, value, change) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  if (!pairs.some(([own]) => own === value)) pairs.unshift([value, value || "choose"]);
  const options = pairs.map(([own, text]) => new Option(text, own, false, own === value));
  const select = make("select", { ariaLabel: label, onchange: () => change(select.value) }, ...options);
  return make("label", {}, label, select);
}

/** @param {Child[]} header @param {Child[][]} rows @param {(column: number) => string} classOf */
export function grid(header, rows, classOf) {
  /** @param {"th" | "td"} tag @param {Child[]} cells */
  const line = (tag, cells) =>
    make("tr", {}, ...cells.map((c, k) => make(tag, { className: classOf(k) }, c)));
  const body = make("tbody", {}, ...rows.map((row) => line("td", row)));
  return make("div", { className: "scroll" }, make("table", {}, make("thead", {}, line("th", header)), body));
}

/** @param {Child[]} children */
export const row = (...children) => make("div", { className: "row wrap" }, ...children);

/** @param {Child[]} children */
export const aside = (...children) => make("span", { className: "quiet" }, ...children);

/** @param {string} path */
export const lastName = (path) => path.replace(/.*[/\\]/, "");

/** @param {HTMLElement} node @param {Record<string, number>} pixels */
export function place(node, pixels) {
  for (const [side, size] of Object.entries(pixels)) node.style.setProperty(side, `${size}px`);
}
