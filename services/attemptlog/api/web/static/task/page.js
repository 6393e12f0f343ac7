// A task's page: what it is waiting for, its tries with their logs, the timeline and the decisions.

import { get, serverNow } from "../lib/api.js";
import { connection } from "../lib/connection.js";
import { h } from "../lib/dom.js";
import { link, replaceRoute, taskLink, taskName } from "../lib/routes.js";
import { badge } from "../lib/states.js";
import { actions } from "./actions.js";
import { inAirflow } from "./airflow.js";
import { decisionList } from "./decisions.js";
import { logPane } from "./log/pane.js";
import { status } from "./status.js";
import { timeline } from "./timeline.js";
import { triesCard } from "./tries.js";

const STALE_MS = 5000;

export function taskPage(app, address) {
  const name = Object.fromEntries(["dag_id", "run_id", "task_id"].map((it) => [it, address.get(it) ?? ""]));
  name.map_index = address.get("map_index") ?? -1;
  const log = logPane(name, app.redraw);
  const decisions = decisionList(name, app.redraw);
  // With no try in the address, the page follows the live one.
  let wanted = null;
  let known = null;

  function navigated(params) {
    wanted = Number(params.get("try")) || null;
    if (known) log.show(chosen()?.attempt);
  }

  // Nothing, while the page of tries that has the wanted one is still on its way.
  function chosen() {
    const number = Math.min(wanted ?? Infinity, known.task.try_number);
    const found = known.tries.find((it) => it.attempt.try_number === number);
    return found ?? (known.wanted === wanted ? known.tries.at(-1) : null);
  }

  async function load(params, signal) {
    const seen = known?.wanted === wanted ? known.sequence : null;
    const answer = await get("ui/task", { ...name, try_number: wanted, seen }, signal);
    const { task, tries, interventions, sequence } = answer;
    await decisions.refresh(wanted && Math.min(wanted, task.try_number), sequence, signal);
    const moved = known && !wanted && !known.wanted && task.try_number > known.task.try_number;
    if (moved && log.isBeingRead()) return replaceRoute(taskLink(task, known.task.try_number));
    known = { ...answer, wanted, tries: tries ?? known.tries, interventions: interventions ?? known.interventions };
    log.show(chosen()?.attempt);
  }

  function draw() {
    const stale = Boolean(connection.trouble) || serverNow() - Date.parse(known.now) > STALE_MS;
    const shown = { ...known, wanted, chosen: chosen(), stale };
    return [
      heading(known.task, controls(shown)),
      status(shown),
      triesCard(shown, log),
      shown.tries.length > 0 && timeline(shown),
      decisions.draw(shown),
    ];
  }

  function controls({ task, chosen, airflow_url }) {
    if (task.external) return inAirflow(airflow_url, task, chosen?.attempt);
    return app.session?.scope === "operator" && actions(task, app.refresh);
  }

  return { every: 1000, title: () => taskName(name), navigated, load, draw, leave: () => log.show(null) };
}

function heading(task, buttons) {
  const crumb = (label, q) => h("a", { href: link("tasks", { q }) }, h("bdi", label));
  return h(
    "header.task-heading",
    h(
      "div",
      h(
        "nav.crumbs",
        { "aria-label": "Dag and run" },
        crumb(task.dag_id, `${task.dag_id}/`),
        " / ",
        crumb(task.run_id, `${task.dag_id}/${task.run_id}/`),
        " · ",
        crumb("this task in other runs", `${task.dag_id}/*/${task.task_id}`),
      ),
      h("div.titled", h("h1", taskName(task)), h("span", { role: "status" }, badge(task.state))),
    ),
    buttons,
  );
}
