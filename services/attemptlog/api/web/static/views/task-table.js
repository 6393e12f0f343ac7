// The rows of the task list.

import { h } from "../lib/dom.js";
import { ago } from "../lib/format.js";
import { table, taskLabel } from "../lib/parts.js";
import { taskKey, taskName } from "../lib/routes.js";
import { badge, stateName } from "../lib/states.js";
import { situation } from "../task/situation.js";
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

function doing(task, seen) {
  return [
    task.external && h("span.tag", { title: "Clear and mark it in Airflow" }, "Airflow"),
    situation(task).title,
    seen && hasMoved(seen, task) && h("p.moved.amber", `Changed since you ticked it as ${stateName(seen.state)}`),
  ];
}
