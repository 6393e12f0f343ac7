// Clear and mark, for one task.

import { confirmCommands, openDialog, tell } from "../lib/command-dialog.js";
import { h } from "../lib/dom.js";
import { refusal, standing } from "../lib/outcomes.js";
import { button } from "../lib/parts.js";
import { taskPath } from "../lib/routes.js";
import { FINISHED, badge, stateName } from "../lib/states.js";

// A task that was not running when the operator looked is not stopped unawares.
export const clearFields = (task) => ({ type: "clear", prevent_running: !task.held });

// A forecast for the preview. The writer decides.
export function effectOfClear({ state, held, hostname, try_number, stop_cause, external }) {
  if (external) return "Airflow runs this task, so it can be cleared only there.";
  if (state === "restarting" && !stop_cause) return "Already cleared, so nothing changes.";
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

function markForm({ state, held, stop_cause }) {
  const options = FINISHED.filter((it) => it !== state).map((it) => h("option", { value: it }, stateName(it)));
  return [
    h("p", "The attempt ends in this state and is not retried.", held && " Its worker is told to stop.",
      state === "restarting" && !stop_cause && " The pending clear is cancelled."),
    h("label.field", "State", h("select", { name: "state" }, options)),
  ];
}

function ask(task, done, question) {
  const dialog = openDialog();
  // The dialog comes back with a late answer, by when another task may be behind it.
  const name = h("p.subject", h("bdi", taskPath(task)));
  const decided = ([decision]) => {
    if (decision.outcome === "applied") dialog.close();
    else if (decision.reason === "duplicate") {
      tell(dialog, "The first sending had arrived", name, h("p", `It was not applied twice. ${standing(decision.live)}.`));
    } else {
      const title = decision.resent ? "Sending it again changed nothing" : "Nothing was changed";
      tell(dialog, title, name, h("p.notice.amber", refusal(decision)));
    }
    done();
  };
  const body = [name, h("p.subject", badge(task.state), h("code", task.attempt_id)), question.body];
  confirmCommands(dialog, { ...question, body, tasks: [task], decided });
}
