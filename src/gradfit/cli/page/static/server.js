/** Requests, and the progress of those that take long. Addresses are relative, and so hold the token. */
import { byId } from "./dom.js";

const QUIET_MS = 400;
const GONE = "gradfit does not answer. If it was stopped, run gradfit open again.";
let [underWay, began] = [0, 0];

/** A failure is an answer too, with an `error`. Files come back as a `blob`.
 * @param {string} address @param {object} [content] */
export async function ask(address, content) {
  const body = content instanceof Blob ? content : JSON.stringify(content);
  const headers = { "Content-Type": content instanceof Blob ? "text/plain" : "application/json" };
  try {
    const answer = await fetch(address, content && { method: "POST", headers, body });
    if (answer.headers.get("Content-Type")?.includes("json")) return await answer.json();
    return answer.ok ? { blob: await answer.blob() } : { error: { message: GONE } };
  } catch {
    return { error: { message: GONE } };
  }
}

/** @param {string} job @param {object} content */
export async function work(job, content) {
  if (!underWay++) began = performance.now();
  const answer = await ask(job, content);
  if (!--underWay) byId("busy").hidden = true;
  return answer;
}

export const isWorking = () => underWay > 0;

setInterval(async () => {
  if (!underWay || performance.now() - began < QUIET_MS) return;
  const { progress = "" } = await ask("progress");
  byId("progress").textContent = `${progress}… ${Math.round((performance.now() - began) / 1000)} s`;
  byId("busy").hidden = !underWay;
}, QUIET_MS / 2);
