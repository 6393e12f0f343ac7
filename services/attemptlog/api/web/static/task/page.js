// A task's page: what it is waiting for, its tries with their logs, the timeline and the decisions.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { link, replaceRoute, taskLink, taskName } from "../lib/routes.js";
import { badge } from "../lib/states.js";
import { actions } from "./actions.js";
import { decisionList } from "./decisions.js";
import { logPane } from "./log.js";
import { situation } from "./situation.js";
import { timeline } from "./timeline.js";
import { triesCard } from "./tries.js";

export function taskPage(app, address) {
  const name = Object.fromEntries(["dag_id", "run_id", "task_id"].map((it) => [it, address.get(it) ?? ""]));
  name.map_index = address.get("map_index") ?? -1;
  const log = logPane(name, app.redraw);
  const decisions = decisionList(name, app.redraw);
  let shown = null;

  async function load(params, signal) {
    // With no try in the address, the page follows the live one.
    const wanted = Number(params.get("try")) || null;
    const seen = shown?.wanted === wanted ? shown.sequence : null;
    const { task, sequence, tries } = await get("ui/task", { ...name, try_number: wanted, seen }, signal);
    if (sequence !== shown?.sequence) await decisions.refresh(signal);
    const moved = shown && !wanted && !shown.wanted && task.try_number !== shown.task.try_number;
    if (moved && log.isBeingRead()) return replaceRoute(taskLink(task, shown.task.try_number));
    shown = { wanted, task, sequence, tries: tries ?? shown.tries };
    shown.chosen = (shown.tries.find((it) => it.attempt.try_number === wanted) ?? shown.tries.at(-1))?.attempt;
    log.show(shown.chosen);
  }

  function draw() {
    const { task } = shown;
    return [
      heading(task, app.session?.scope === "operator" && actions(task, app.refresh)),
      status(shown),
      triesCard(shown, log),
      shown.tries.length > 0 && timeline(shown),
      decisions.draw(task),
    ];
  }

  return { every: 1000, title: () => taskName(name), load, draw, leave: () => log.show(null) };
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

function status({ task, tries }) {
  const { title, detail, tone, facts } = situation(task);
  const failed = task.state === "up_for_retry" && tries.find((it) => it.attempt.try_number === task.try_number - 1);
  const cause = failed?.attempt?.error?.trim().split("\n").at(-1);
  return h(
    "section.situation",
    { class: tone, "aria-label": "Status" },
    h("div", h("h2", title), h("p", detail), cause && h("code.cause", cause)),
    h("dl.facts", facts.map(([label, value]) => h("div", { key: label }, h("dt", label), h("dd", value)))),
  );
}
