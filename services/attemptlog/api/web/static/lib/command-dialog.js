// The dialog through which every command goes. Each command names the attempt that was on screen when it opened, and
// keeps one command_id however often it is sent, so neither a double click nor a stale tab can touch a later attempt.

import { sendCommands } from "./api.js";
import { h, render } from "./dom.js";
import { sentence } from "./format.js";
import { button } from "./parts.js";
import { taskOf } from "./routes.js";

const BATCH_CHARACTERS = 500_000;

export function openDialog() {
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", "dialog-title");
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function tell(dialog, title, ...body) {
  const footer = h("footer", button("Close", () => dialog.close()));
  render(dialog, h("div.dialog", { key: title }, h("h2", { id: "dialog-title" }, title), body, footer));
  dialog.querySelector("footer button").focus();
}

// `fields(task, form)` gives the rest of a task's command. `decided(decisions)` follows once all have an answer.
export function confirmCommands(dialog, { title, body, verb, tasks, fields, decided }) {
  let commands = null;
  let sending = false;
  let problem = null;

  async function onsubmit(event) {
    event.preventDefault();
    if (sending) return;
    const form = new FormData(event.target);
    commands ??= tasks.map((task) => ({ ...guarded(task), note: form.get("note").trim() || null, ...fields(task, form) }));
    [sending, problem] = [true, null];
    draw();
    try {
      decided(await sendInBatches(commands));
    } catch (error) {
      [sending, problem] = [false, error];
      draw();
    }
  }

  function draw() {
    const note = h("textarea", { name: "note", rows: 2, maxlength: 8192, placeholder: "Why? It is kept in the history." });
    const advice = problem?.passing ? " It may have been applied. Sending it again is safe." : "";
    const form = h(
      "form.dialog",
      { onsubmit },
      h("h2", { id: "dialog-title" }, title),
      h("fieldset", { disabled: commands != null }, body, h("label.field", "Note", note)),
      problem && h("p.notice.red", { role: "alert" }, sentence(problem.message), advice),
      h(
        "footer",
        button(commands ? "Close" : "Cancel", () => dialog.close()),
        h("button.button.primary", { "aria-disabled": sending && "true" }, problem ? "Send again" : verb),
      ),
    );
    render(dialog, form);
  }

  draw();
  dialog.querySelector("select, textarea").focus();
}

function guarded(task) {
  // crypto.randomUUID does not exist over plain HTTP.
  const random = [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0"));
  return { task: taskOf(task), attempt_id: task.attempt_id, command_id: `web-${random.join("")}` };
}

// A long note on many tasks would pass the limit on a request's size.
async function sendInBatches(commands) {
  const longest = Math.max(...commands.map((command) => JSON.stringify(command).length));
  const size = Math.max(1, Math.floor(BATCH_CHARACTERS / longest));
  const decisions = [];
  while (decisions.length < commands.length) {
    decisions.push(...(await sendCommands(commands.slice(decisions.length, decisions.length + size))));
  }
  return decisions;
}

export function refusal({ reason, message, live }) {
  if (reason === "archived") return `That attempt has been replaced by try ${live.try_number}, which was left alone.`;
  if (reason === "running") return `Try ${live.try_number} has started running since, and was left alone.`;
  return sentence(message ?? reason);
}
