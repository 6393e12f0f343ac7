// The view and its filters live in the address's fragment, so every view can be linked to.

import { query } from "./api.js";

export function currentRoute() {
  const [, name, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { name, params: new URLSearchParams(search) };
}

export const link = (name, params = {}) => `#/${name}?${query(params)}`.replace(/\?$/, "");
export const taskOf = ({ dag_id, run_id, task_id, map_index }) => ({ dag_id, run_id, task_id, map_index });
export const taskKey = (task) => JSON.stringify(taskOf(task));
export const taskName = ({ task_id, map_index }) => (Number(map_index) >= 0 ? `${task_id} [${map_index}]` : task_id);
export const taskPath = (task) => `${task.dag_id}/${task.run_id}/${taskName(task)}`;

export function taskLink(task, tryNumber) {
  return link("task", { ...taskOf(task), map_index: task.map_index >= 0 ? task.map_index : null, try: tryNumber });
}

// Without a step in the browser's history.
export const replaceRoute = (address) => location.replace(address);
