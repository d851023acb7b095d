/** The ways in: dropped, chosen or pasted data, and the examples. */
import { byId, fill, lastName, make } from "./dom.js";
import { work } from "./server.js";
import { open, state, update, watch } from "./store.js";

const chooser = /** @type {HTMLInputElement} */ (byId("chooser"));
const examples = [...byId("examples").querySelectorAll("button")];
const list = /** @type {HTMLSelectElement} */ (byId("files"));

/** @param {string} address @param {object} content */
async function send(address, content) {
  const { file, files, error } = await work(address, content);
  update(error ? { problem: error } : { files });
  return file;
}

/** @param {string} address */
async function tryOut(address) {
  const file = await send(address, {});
  if (file !== undefined) open({ file, spec: null });
}

/** The first is shown, and the rest wait in the list. @param {File[]} files */
async function receive(files) {
  const numbers = [];
  for (const file of files) {
    const message = `${file.name} is over ${state.limit >> 20} MiB. Give it to the command: gradfit open FILE`;
    if (file.size > state.limit) return update({ problem: { message } });
    numbers.push(await send(`upload?name=${encodeURIComponent(file.name)}`, file));
  }
  if (numbers[0] !== undefined) open({ file: numbers[0], spec: null });
}

byId("open").onclick = () => chooser.click();
chooser.onchange = () => {
  receive([...(chooser.files ?? [])]);
  chooser.value = "";
};
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  receive([...(event.dataTransfer?.files ?? [])]);
};
document.onpaste = ({ target, clipboardData }) => {
  if (target instanceof Element && target.matches("textarea, input:not([type])")) return;
  const text = clipboardData?.getData("text/plain"); // A spreadsheet also offers a picture of its cells.
  receive(
    text ? [new File([text], `pasted-${state.files.length + 1}.txt`)] : [...(clipboardData?.files ?? [])],
  );
};
for (const example of examples) example.onclick = () => tryOut(example.value);
list.onchange = () => {
  if (list.value.startsWith("example")) return tryOut(list.value);
  const file = Number(list.value);
  open(state.steps.findLast((step) => step.file === file) ?? { file, spec: null });
};

watch(
  () => [state.files, state.at, state.wish, state.limit],
  () => {
    const file = (state.wish?.step ?? state.steps[state.at])?.file;
    const opened = state.files.map((name, k) => new Option(lastName(name), String(k), false, k === file));
    const offered = examples.map(({ textContent, value }) => new Option(textContent, value));
    fill("files", ...opened, make("optgroup", { label: "Examples" }, ...offered));
    document.title = [state.files[file], "gradfit"].filter(Boolean).join(" – ");
    document.body.classList.toggle("empty", state.at < 0);
    byId("welcome").hidden = state.at >= 0 || state.files.length > 0;
    byId("limit").textContent = String(state.limit >> 20);
  },
);
