// Clearing many tasks: a preview, a note, and then what became of each.

import { confirmCommands, openDialog, refusal, tell } from "../lib/command-dialog.js";
import { h } from "../lib/dom.js";
import { counted, number, sentence } from "../lib/format.js";
import { table, taskLabel } from "../lib/parts.js";
import { badge } from "../lib/states.js";
import { clearFields, effectOfClear } from "../task/actions.js";

const MOST = 1000;

export async function clearMany(find, done) {
  const dialog = openDialog();
  tell(dialog, "Finding the tasks…");
  let tasks;
  try {
    tasks = await find(MOST + 1);
  } catch (error) {
    return tell(dialog, "The tasks could not be listed", h("p", sentence(error.message), " Nothing was cleared."));
  }
  if (!tasks.length) return tell(dialog, "No task matches any more");
  if (tasks.length > MOST) {
    const advice = h("p", "Narrow the search, or use ", h("code", "attemptlog clear"), ", which takes any number.");
    return tell(dialog, `More than ${number(MOST)} tasks match`, advice);
  }
  const decided = (decisions) => {
    report(dialog, decisions);
    done();
  };
  const verb = `Clear ${counted(tasks.length, "task")}`;
  dialog.classList.add("wide");
  confirmCommands(dialog, { title: `${verb}?`, verb, body: preview(tasks), tasks, fields: clearFields, decided });
}

function preview(tasks) {
  const running = tasks.filter((task) => task.held && task.state !== "restarting").length;
  const row = (task) => h("tr", h("td", taskLabel(task)), h("td", badge(task.state)), h("td", effectOfClear(task)));
  return [
    running > 0 && h("p.notice.amber", `This stops ${counted(running, "running task")}.`),
    h("div.preview", { tabindex: 0 }, table(["Task", "State", "What happens"], tasks.map(row))),
  ];
}

function report(dialog, decisions) {
  const refused = decisions.filter((it) => it.outcome === "rejected");
  const cleared = decisions.filter((it) => it.outcome === "applied" || it.reason === "duplicate").length;
  const unchanged = decisions.length - cleared - refused.length;
  const row = (decision) => h("tr", h("td", taskLabel(decision.task)), h("td", refusal(decision)));
  dialog.classList.toggle("wide", refused.length > 0);
  tell(
    dialog,
    `Cleared ${counted(cleared, "task")}`,
    unchanged > 0 && h("p", `${counted(unchanged, "task")} needed no change.`),
    refused.length > 0 && h("div.preview", { tabindex: 0 }, table(["Not cleared", "Why"], refused.map(row))),
  );
}
