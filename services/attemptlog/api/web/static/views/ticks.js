// The ticked tasks, each as it was when it was ticked. They last as long as the filters, through Back and reload.

import { taskKey } from "../lib/routes.js";
import { recall, remember } from "../lib/tab-memory.js";

// By what the writer's guards compare.
export const hasMoved = (seen, now) => ["attempt_id", "state", "dispatch"].some((name) => seen[name] !== now[name]);

export function ticksFor(filters) {
  const scope = JSON.stringify(filters);
  const kept = recall("ticks");
  const seen = new Map(kept?.scope === scope ? kept.tasks.map((task) => [taskKey(task), task]) : []);
  const save = () => remember("ticks", { scope, tasks: [...seen.values()] });
  return {
    all: () => [...seen.values()],
    of: (task) => seen.get(taskKey(task)),
    add(tasks) {
      for (const task of tasks) if (!seen.has(taskKey(task))) seen.set(taskKey(task), task);
      save();
    },
    remove(tasks) {
      for (const task of tasks) seen.delete(taskKey(task));
      save();
    },
  };
}
