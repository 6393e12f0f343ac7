// One try's log, streamed. The browser holds only a stretch of it, so a huge log is as quick as a short one.

import { get } from "../lib/api.js";
import { h, hasSelection } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { button } from "../lib/parts.js";
import { hasStarted } from "../lib/states.js";

const TAIL_BYTES = 64 * 1024;
const MOST_CHARACTERS = 512 * 1024;
const BLOCK_CHARACTERS = 16 * 1024;
const EVERY_MS = 700;
const COLOUR_CODES = /\x1b\[[0-9;]*[A-Za-z]/g;

export function logPane(task, redraw) {
  const pane = Object.assign(document.createElement("pre"), { className: "log", tabIndex: 0, ariaLabel: "Log" });
  const isAtEnd = () => pane.scrollHeight - pane.scrollTop - pane.clientHeight < 40;
  let attempt = null;
  let reading = null;

  // A try that has not started has no log, so nothing is asked for.
  function show(chosen) {
    const wanted = chosen && hasStarted(chosen) ? chosen : null;
    const changed = wanted?.attempt_id !== attempt?.attempt_id;
    attempt = wanted;
    if (changed) readFrom(-TAIL_BYTES);
  }

  async function readFrom(offset) {
    reading?.stop.abort();
    pane.replaceChildren();
    reading = attempt && { stop: new AbortController(), offset, follows: offset < 0, characters: 0 };
    const mine = reading;
    while (mine && !mine.stop.signal.aborted && !mine.complete) {
      const hasRoom = isAtEnd() || (mine.follows && mine.characters < MOST_CHARACTERS);
      if (hasRoom && !document.hidden) await readMore(mine);
      await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
    }
  }

  async function readMore(mine) {
    try {
      take(mine, await get("v1/logs", { ...task, try_number: attempt.try_number, offset: mine.offset }, mine.stop.signal));
      mine.problem = null;
    } catch (error) {
      mine.problem = error.message;
    }
    redraw();
  }

  function take(mine, { text, next_offset, complete }) {
    const sticks = mine.follows && isAtEnd() && !hasSelection(pane);
    // The log grows faster than it is read, so go to its end again.
    if (sticks && mine.offset >= 0 && next_offset - mine.offset > 3 * TAIL_BYTES) return readFrom(-TAIL_BYTES);
    if (mine.offset < 0 && next_offset >= TAIL_BYTES) {
      mine.cut = true;
      text = text.slice(text.slice(0, 1000).indexOf("\n") + 1);
    }
    text = text.replace(COLOUR_CODES, "");
    append(pane, text);
    Object.assign(mine, { offset: next_offset, complete, answered: true, characters: mine.characters + text.length });
    while (mine.characters > MOST_CHARACTERS && pane.children.length > 1 && !hasSelection(pane.firstChild)) {
      mine.characters -= pane.firstChild.textContent.length;
      mine.cut = true;
      pane.firstChild.remove();
    }
    if (sticks) pane.scrollTop = pane.scrollHeight;
  }

  async function download() {
    const mine = reading;
    if (mine.saving) return;
    mine.saving = true;
    await save(task, attempt.try_number, mine.stop.signal).catch((error) => (mine.unsaved = error.message));
    mine.saving = false;
  }

  function toEnd() {
    if (reading.follows) pane.scrollTop = pane.scrollHeight;
    else readFrom(-TAIL_BYTES);
  }

  function draw() {
    const { answered, complete, characters, cut, follows, problem, saving, unsaved } = reading;
    const quiet = { class: "quiet" };
    const nothing = !answered ? "Loading…" : complete ? "No output is stored for this try." : "No output yet.";
    return h(
      "div.log-frame",
      h(
        "header",
        h("h2", `Log of try ${attempt.try_number}`),
        answered && !complete && !problem && h("span.muted", follows ? "streaming" : "scroll for more"),
        cut && h("span.muted", "earlier lines are not shown"),
        h(
          "div.aside",
          cut && button("From the start", () => readFrom(0), quiet),
          (!follows || !isAtEnd()) && button("To the end", toEnd, quiet),
          characters > 0 && button(saving ? "Downloading…" : "Download", download, quiet),
        ),
      ),
      (problem || unsaved) && h("p.notice.red", `The log cannot be read. ${sentence(problem || unsaved)}`),
      !characters && !problem && h("p.log.muted", nothing),
      pane,
    );
  }

  const isBeingRead = () => attempt != null && (!isAtEnd() || hasSelection(pane));
  return { show, draw, isBeingRead };
}

// In blocks that end at a line's end, so that the browser lays out only the last and the first can be dropped.
function append(pane, text) {
  let block = pane.lastChild?.firstChild;
  while (text) {
    const room = Math.max(0, BLOCK_CHARACTERS - (block?.length ?? 0));
    if (!block || (!room && (block.data.endsWith("\n") || block.length >= MOST_CHARACTERS / 4))) {
      block = pane.appendChild(document.createElement("div")).appendChild(new Text());
      continue;
    }
    const end = text.indexOf("\n", room) + 1 || text.length;
    block.appendData(text.slice(0, end));
    text = text.slice(end);
  }
}

async function save(task, try_number, signal) {
  const parts = [];
  let page = { next_offset: 0 };
  do {
    page = await get("v1/logs", { ...task, try_number, offset: page.next_offset }, signal);
    parts.push(new Blob([page.text]));
  } while (page.text && !page.complete);
  const href = URL.createObjectURL(new Blob(parts, { type: "text/plain" }));
  Object.assign(document.createElement("a"), { href, download: `${task.task_id}-try-${try_number}.log` }).click();
  URL.revokeObjectURL(href);
}
