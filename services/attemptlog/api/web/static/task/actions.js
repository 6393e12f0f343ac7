// Clear and mark, for one task.

import { confirmCommands, openDialog, refusal, tell } from "../lib/command-dialog.js";
import { h } from "../lib/dom.js";
import { button } from "../lib/parts.js";
import { FINISHED, badge, stateName } from "../lib/states.js";

// A task that was not running when the operator looked is not stopped unawares.
export const clearFields = (task) => ({ type: "clear", prevent_running: !task.held });

// A forecast for the preview. The writer decides.
export function effectOfClear({ state, held, hostname, try_number }) {
  if (state === "restarting") return "Already cleared, so nothing changes.";
  if (held) return `The worker on ${hostname} is told to stop. Try ${try_number + 1} follows once it has.`;
  if (try_number === 0) return "Nothing has run, so no attempt is replaced. The task goes back to no state.";
  if (state == null || state === "up_for_retry") return `Try ${try_number} becomes due now, with a fresh retry budget.`;
  return `Try ${try_number} is archived, and try ${try_number + 1} follows with a fresh retry budget.`;
}

export function actions(task, done) {
  const name = task.try_number ? `try ${task.try_number}` : "the task";
  const clear = () =>
    ask(task, done, { title: `Clear ${name}?`, verb: "Clear", body: h("p", effectOfClear(task)), fields: clearFields });
  const markFields = (_, form) => ({ type: "mark", state: form.get("state") });
  const mark = () => ask(task, done, { title: `Mark ${name}`, verb: "Mark", body: markForm(task), fields: markFields });
  return h("div.actions", button("Mark as…", mark), button("Clear…", clear, { class: "primary" }));
}

function markForm({ state, held }) {
  const options = FINISHED.filter((it) => it !== state).map((it) => h("option", { value: it }, stateName(it)));
  return [
    h("p", "The attempt ends in this state and is not retried.", held && " Its worker is told to stop.",
      state === "restarting" && " The pending clear is cancelled."),
    h("label.field", "State", h("select", { name: "state" }, options)),
  ];
}

function ask(task, done, question) {
  const dialog = openDialog();
  const decided = ([decision]) => {
    if (decision.outcome === "rejected") tell(dialog, "Nothing was changed", h("p", refusal(decision)));
    else dialog.close();
    done();
  };
  const body = [h("p.subject", badge(task.state), h("code", task.attempt_id)), question.body];
  confirmCommands(dialog, { ...question, body, tasks: [task], decided });
}
