// The rows of the task list.

import { h } from "../lib/dom.js";
import { ago } from "../lib/format.js";
import { table, taskLabel } from "../lib/parts.js";
import { taskKey, taskName } from "../lib/routes.js";
import { FINISHED, badge, stateName } from "../lib/states.js";
import { onWhichTry, situation } from "../task/situation.js";
import { hasMoved } from "./ticks.js";

// With no `ticks`, nothing can be chosen.
export function taskTable(tasks, ticks, redraw, props) {
  // Airflow's tasks are cleared in Airflow.
  const isChoosable = (task) => ticks && !task.external && (!task.forgotten || ticks.of(task));

  function checkbox(label, covered) {
    if (!covered.length) return null;
    const checked = covered.every(ticks.of);
    const onchange = () => {
      (checked ? ticks.remove : ticks.add)(covered);
      redraw();
    };
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
  }

  const row = (task) =>
    h(
      "tr",
      { key: taskKey(task), class: task.forgotten && "gone" },
      h("td.choose", checkbox(`Select ${taskName(task)}`, [task].filter(isChoosable))),
      h("td.name", taskLabel(task)),
      h("td.state", task.forgotten ? h("span.badge.grey", "forgotten") : badge(task.state)),
      h("td.try", h("span", "try "), task.try_number),
      h("td.doing", !task.forgotten && doing(task, ticks?.of(task))),
      h("td.since", ago(task.state_since)),
    );
  const headings = [checkbox("Select this page", tasks.filter(isChoosable)), "Task", "State", "Try", "Now", "Changed"];
  return table(headings, tasks.map(row), { class: "tasks", ...props });
}

// A headline, and what explains it.
function account(task) {
  const { mark, state, observed } = task;
  if (mark && !task.held) {
    const who = [mark.in_airflow && " in Airflow", mark.actor && [" by ", h("bdi", mark.actor)]];
    return [[`Marked ${stateName(mark.state)} ${onWhichTry(task)}`, who], mark.note];
  }
  if (task.no_taker && !task.awaits_locks) return [h("span.stuck.amber", "Waiting, with no worker to take it"), task.no_taker.replace(/^.*?: /, "")];
  const disputed = observed && observed !== state && FINISHED.includes(state);
  return [[situation(task).title, disputed && `; ${stateName(observed)} in Airflow`], state === "failed" && task.error];
}

function doing(task, seen) {
  const [headline, cause] = account(task);
  return [
    task.external && h("span.tag", { title: "Clear and mark it in Airflow" }, "Airflow"),
    headline,
    cause && h("p.cause", { title: cause }, cause),
    seen && hasMoved(seen, task) && h("p.moved.amber", `Changed since you ticked it as ${stateName(seen.state)}`),
  ];
}
