// Reading tasks for the list, which can take several requests.

import { get, query } from "../lib/api.js";
import { taskKey } from "../lib/routes.js";
import { withExactTimes } from "../lib/time-filter.js";

const MOST_LISTED = 250;
const MOST_NAMED = 50;
// Proxies refuse longer addresses.
const ADDRESS_CHARACTERS = 6000;

// One request reads a bounded number of rows. `going()` is called between requests.
export async function readPage(filters, cursor, size, signal, going = () => {}) {
  const tasks = new Map();
  for (let requests = 1; ; requests++) {
    const limit = Math.min(size - tasks.size, MOST_LISTED);
    const page = await get("ui/tasks", { ...withExactTimes(filters), cursor, limit }, signal);
    for (const task of page.tasks) tasks.set(taskKey(task), task);
    cursor = page.next_cursor;
    if (!cursor || tasks.size >= size) return { ...page, tasks: [...tasks.values()], requests };
    going();
  }
}

// The tasks as they are now, by key. One that has been forgotten is missing.
export async function readAgain(tasks, signal) {
  const keys = tasks.map((it) => `${it.dag_id}/${it.run_id}/${it.task_id}/${it.map_index}`);
  const found = new Map();
  while (keys.length) {
    let count = Math.min(keys.length, MOST_NAMED);
    while (count > 1 && query({ task: keys.slice(0, count) }).length > ADDRESS_CHARACTERS) count--;
    const answer = await get("ui/tasks/named", { task: keys.splice(0, count) }, signal);
    for (const task of answer.tasks) found.set(taskKey(task), task);
  }
  return found;
}
