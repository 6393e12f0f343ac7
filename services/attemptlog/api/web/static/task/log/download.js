// Saving a log's stored bytes. A download belongs to no view, so it goes on wherever the user goes.

import { query, refusalIn, token } from "../../lib/api.js";
import { openDialog, tell } from "../../lib/command-dialog.js";
import { h } from "../../lib/dom.js";
import { megabytes, sentence } from "../../lib/format.js";
import { button } from "../../lib/parts.js";

const SILENCE_MS = 30_000;
const SAVING_MS = 60_000;
// The bytes received so far, by attempt.
const received = new Map();

export function downloadButton(source, attemptId) {
  const label = received.has(attemptId) ? `Downloading… ${megabytes(received.get(attemptId))}` : "Download";
  return button(label, () => received.has(attemptId) || download(source, attemptId), { class: "quiet" });
}

async function download(source, attemptId) {
  const name = `${source.task_id}-try-${source.try_number}.log`;
  received.set(attemptId, 0);
  try {
    const href = URL.createObjectURL(await fetchAll(source, (bytes) => received.set(attemptId, bytes)));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
  } catch (error) {
    const words = [h("p.subject", h("bdi", name)), h("p.notice.red", sentence(error.message))];
    tell(openDialog(), "The log was not downloaded", words);
  }
  received.delete(attemptId);
}

// A link cannot carry the token. Only silence ends the wait, however long the whole takes.
async function fetchAll(source, progress) {
  const stopper = new AbortController();
  let [bytes, timer] = [0, null];
  function heard(count) {
    progress((bytes += count));
    clearTimeout(timer);
    timer = setTimeout(() => stopper.abort(), SILENCE_MS);
  }
  function transform(chunk, stream) {
    heard(chunk.length);
    stream.enqueue(chunk);
  }
  const failing = (message) => () => Promise.reject(new Error(message));

  heard(0);
  const options = { headers: { Authorization: `Bearer ${token.get()}` }, signal: stopper.signal };
  const response = await fetch(`v1/logs/download?${query(source)}`, options).catch(failing("the service did not answer"));
  // A proxy's sign-in page can come with status 200.
  const isLog = response.ok && response.headers.get("Content-Type")?.startsWith("application/octet-stream");
  if (!isLog) throw refusalIn(response.status, await response.text().catch(() => ""));
  const counted = new Response(response.body.pipeThrough(new TransformStream({ transform })));
  return counted.blob().catch(failing("the connection broke before the log's end"));
}
