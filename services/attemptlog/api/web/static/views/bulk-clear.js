// Clearing many tasks: a preview of how they stand now, a note, and then what became of each.

import { confirmCommands, openDialog, tell } from "../lib/command-dialog.js";
import { h } from "../lib/dom.js";
import { counted, number, sentence } from "../lib/format.js";
import { refusal, standing, tookEffect } from "../lib/outcomes.js";
import { focusResults } from "../lib/pager.js";
import { table, taskLabel } from "../lib/parts.js";
import { taskKey } from "../lib/routes.js";
import { badge, stateName } from "../lib/states.js";
import { clearFields, effectOfClear } from "../task/actions.js";
import { readAgain, readPage } from "./task-reads.js";
import { hasMoved } from "./ticks.js";

const MOST = 1000;

export function clearTicked(ticked, done) {
  return clearMany(done, async (signal) => {
    const current = await readAgain(ticked, signal);
    return ticked.map((seen) => ({ seen, now: current.get(taskKey(seen)) }));
  });
}

export function clearMatching(filters, done) {
  return clearMany(done, async (signal) => {
    const { tasks } = await readPage(filters, null, MOST + 1, signal);
    return tasks.map((task) => ({ seen: task, now: task }));
  });
}

// `find` gives each task as the operator has `seen` it, and as it is `now`.
async function clearMany(done, find) {
  const dialog = openDialog();
  const finding = new AbortController();
  dialog.addEventListener("close", () => finding.abort());
  tell(dialog, "Finding the tasks…");
  let found;
  try {
    found = await find(finding.signal);
  } catch (error) {
    return tell(dialog, "Nothing was cleared", h("p.notice.red", "The tasks could not be listed. ", sentence(error.message)));
  }
  if (!found.length) return tell(dialog, "Nothing was cleared", h("p.notice.amber", "No task matches any more."));
  if (found.length > MOST) {
    const advice = h("p", "Narrow the search, or use ", h("code", "attemptlog clear"), ", which takes any number.");
    return tell(dialog, `More than ${number(MOST)} tasks match`, advice);
  }
  const judged = found.map((it) => ({ ...it, why: reasonToSpare(it) }));
  const [spared, chosen] = [judged.filter((it) => it.why), judged.filter((it) => !it.why)];
  const conclude = (decisions) => {
    // The button that opened the dialog goes with the tasks.
    dialog.addEventListener("close", focusResults);
    report(dialog, decisions, spared);
    done();
  };
  if (!chosen.length) return conclude([]);
  const verb = `Clear ${counted(chosen.length, "task")}`;
  const tasks = chosen.map((it) => it.now);
  dialog.classList.add("wide");
  const body = preview(tasks, spared);
  confirmCommands(dialog, { title: `${verb}?`, verb, body, tasks, fields: clearFields, decided: conclude });
}

function reasonToSpare({ seen, now }) {
  if (!now) return "It has been forgotten since you ticked it.";
  if (now.external) return effectOfClear(now);
  if (!hasMoved(seen, now)) return null;
  if (seen.attempt_id !== now.attempt_id && now.try_number <= seen.try_number) {
    return "It has been forgotten since you ticked it. A new task of the same name is left alone.";
  }
  const again = seen.attempt_id === now.attempt_id && seen.state === now.state ? " again" : "";
  const before = seen.state ? `was ${stateName(seen.state)}` : "had no state";
  return `When you ticked it, try ${seen.try_number} ${before}. ${standing(now)}${again}, and is left alone.`;
}

function preview(tasks, spared) {
  const running = tasks.filter((task) => task.held && task.state !== "restarting").length;
  const row = (task, state, effect, props) => h("tr", props, h("td", taskLabel(task)), h("td", state), h("td", effect));
  const rows = [
    spared.map(({ seen, now, why }) => row(seen, now && badge(now.state), why, { class: "spared amber" })),
    tasks.map((task) => row(task, badge(task.state), effectOfClear(task), {})),
  ];
  return [
    spared.length > 0 && h("p.notice.amber", `This leaves out ${counted(spared.length, "task")}, listed first.`),
    running > 0 && h("p.notice.red", `This stops ${counted(running, "running task")}.`),
    h("div.preview", { tabindex: 0 }, table(["Task", "State now", "What happens"], rows)),
  ];
}

function report(dialog, decisions, spared) {
  const cleared = decisions.filter(tookEffect).length;
  const left = [...decisions.filter((it) => !tookEffect(it)).map((it) => ({ seen: it.seen, why: refusal(it) })), ...spared];
  const row = ({ seen, why }) => h("tr", h("td", taskLabel(seen)), h("td", why));
  dialog.classList.toggle("wide", left.length > 0);
  if (!left.length) return tell(dialog, `Cleared ${counted(cleared, "task")}`);
  // After a lost answer, a refusal may be of the second sending only.
  const none = decisions.some((it) => it.resent) ? "Sending it again cleared nothing" : "Nothing was cleared";
  tell(
    dialog,
    cleared ? `Cleared ${number(cleared)} of ${counted(cleared + left.length, "task")}` : none,
    h("p.notice.amber", `${counted(left.length, "task")} ${left.length === 1 ? "was" : "were"} left alone.`),
    h("div.preview", { tabindex: 0 }, table(["Not cleared", "Why"], left.map(row))),
  );
}
