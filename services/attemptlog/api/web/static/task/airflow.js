// The way to a task that Airflow runs. It is cleared and marked there.

import { h } from "../lib/dom.js";

// The executor files Airflow's callbacks under this name, and Airflow has no page for them.
const ONE_OFFS = "@airflow";

// The address is that of TaskInstance.log_url in Airflow 3.
export function inAirflow(base, task, attempt) {
  const words = h("span.muted", "Airflow runs this task. Clear or mark it there.");
  if (task.dag_id === ONE_OFFS) return h("div.actions", h("span.muted", "Airflow runs this task."));
  if (!/^https?:\/\//.test(base)) return h("div.actions", { title: "Set ATTEMPTLOG_AIRFLOW_URL for a link" }, words);
  const mapped = task.map_index >= 0 ? ["mapped", task.map_index] : [];
  const path = ["dags", task.dag_id, "runs", task.run_id, "tasks", task.task_id, ...mapped].map(encodeURIComponent);
  const href = `${base.replace(/\/+$/, "")}/${path.join("/")}?try_number=${(attempt?.external ?? task.external).try_number}`;
  return h("div.actions", words, h("a.button", { href, rel: "noreferrer" }, "Open in Airflow"));
}
