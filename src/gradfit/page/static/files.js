/** The ways in: dropped, chosen or pasted data, and the examples. */
import { byId, fill } from "./dom.js";
import { work } from "./server.js";
import { open, state, update, watch } from "./store.js";

const chooser = /** @type {HTMLInputElement} */ (byId("chooser"));
const list = /** @type {HTMLSelectElement} */ (byId("files"));

/** @param {string} address @param {object} content */
async function send(address, content) {
  const { file, files, error } = await work(address, content);
  update(error ? { problem: error } : { files });
  return file;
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
for (const example of byId("examples").querySelectorAll("button")) {
  example.onclick = async () => open({ file: await send(`example/${example.value}`, {}), spec: null });
}
list.onchange = () => {
  const file = Number(list.value);
  open(state.steps.findLast((step) => step.file === file) ?? { file, spec: null });
};

watch(
  () => [state.files, state.at, state.wish, state.limit],
  () => {
    const file = (state.wish?.step ?? state.steps[state.at])?.file;
    fill("files", ...state.files.map((name, k) => new Option(name, String(k), false, k === file)));
    document.title = [state.files[file], "gradfit"].filter(Boolean).join(" – ");
    document.body.classList.toggle("empty", state.at < 0);
    byId("welcome").hidden = state.at >= 0 || state.files.length > 0;
    byId("limit").textContent = String(state.limit >> 20);
  },
);
