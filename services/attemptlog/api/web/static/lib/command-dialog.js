// The dialog through which every command goes. Each command names the attempt, state and dispatch that were on screen
// when it opened, so the writer refuses it if the task has moved on. It keeps one command_id however often it is sent.

import { ApiError, sendCommands, token } from "./api.js";
import { h, render } from "./dom.js";
import { number, sentence } from "./format.js";
import { button } from "./parts.js";
import { taskOf } from "./routes.js";

export { refusal, tookEffect } from "./outcomes.js";

const BATCH_CHARACTERS = 500_000;

export function openDialog() {
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", "dialog-title");
  dialog.onclose = () => dialog.open || dialog.remove();
  dialog.addEventListener("click", (event) => event.detail > 1 && ignoreOnButtons(event), { capture: true });
  dialog.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignoreOnButtons(event));
  reveal(dialog);
  return dialog;
}

// The second half of a double click, or a held key, would press whichever button has appeared since the first.
function ignoreOnButtons(event) {
  if (!event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

function reveal(dialog) {
  if (dialog.open) return;
  document.body.append(dialog);
  dialog.showModal();
}

export function tell(dialog, title, ...body) {
  const footer = h("footer", button("Close", () => dialog.close()));
  render(dialog, h("div.dialog", { key: title }, h("h2", { id: "dialog-title" }, title), body, footer));
  dialog.querySelector("footer button").focus();
}

// `tasks` are the rows as the user saw them, and `fields(task, form)` gives the rest of a task's command.
// `decided(decisions)` follows once all have an answer. Each decision also has the row as `seen`, and `resent`.
export function confirmCommands(dialog, { title, body, verb, tasks, fields, decided }) {
  const decisions = [];
  const signedInWith = token.get();
  let commands = null;
  let sending = false;
  let resent = false;
  let problem = null;

  async function onsubmit(event) {
    event.preventDefault();
    if (sending) return;
    const form = new FormData(event.target);
    commands ??= tasks.map((task) => ({ ...guarded(task), note: form.get("note").trim() || null, ...fields(task, form) }));
    [sending, problem] = [true, null];
    draw();
    problem = await sendTheRest().then(() => null, (error) => error);
    sending = false;
    // Closing the dialog does not call a command back, so its fate is still shown.
    reveal(dialog);
    if (!problem) return decided(decisions);
    resent ||= problem.passing;
    if (!resent && !decisions.length) commands = null;
    draw();
  }

  // In batches, since a long note on many tasks would pass the limit on a request's size.
  async function sendTheRest() {
    const longest = Math.max(...commands.map((command) => JSON.stringify(command).length));
    const size = Math.max(1, Math.floor(BATCH_CHARACTERS / longest));
    while (decisions.length < commands.length) {
      if (token.get() !== signedInWith) throw new ApiError(401, "you have signed out or changed tokens since this opened");
      const answers = await sendCommands(commands.slice(decisions.length, decisions.length + size));
      for (const answer of answers) decisions.push({ ...answer, seen: tasks[decisions.length], resent });
      resent = false;
    }
  }

  function consequence() {
    const sofar = decisions.length ? `${number(decisions.length)} of ${number(tasks.length)} had been decided. ` : "";
    if (resent) return `${sofar}${sofar ? "More" : "It"} may have been applied, or may be yet. Sending it again is safe.`;
    return sofar || "Nothing was changed.";
  }

  function draw() {
    const note = h("textarea", { name: "note", rows: 2, maxlength: 8192, placeholder: "Why? It is kept in the history." });
    const label = sending ? "Sending…" : problem && commands ? "Send again" : verb;
    const form = h(
      "form.dialog",
      { onsubmit },
      h("h2", { id: "dialog-title" }, title),
      h("fieldset", { disabled: commands != null }, body, h("label.field", "Note", note)),
      problem && h("p.notice.red", { role: "alert" }, sentence(problem.message), " ", consequence()),
      h(
        "footer",
        button(commands ? "Close" : "Cancel", () => dialog.close()),
        h("button.button.primary", { "aria-disabled": sending && "true" }, label),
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
  const guards = { attempt_id: task.attempt_id, dispatch: task.dispatch, if_state: task.state ?? "null" };
  return { task: taskOf(task), ...guards, command_id: `web-${random.join("")}` };
}
