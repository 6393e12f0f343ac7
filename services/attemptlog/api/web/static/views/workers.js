// The workers that are alive: what each would take, and what it has in hand.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, counted, elapsed, number } from "../lib/format.js";
import { card, empty, gauge, taskLabel } from "../lib/parts.js";
import { taskLink } from "../lib/routes.js";
import { badge } from "../lib/states.js";
import { waitingIn } from "./backlog.js";

const FIT_WITHOUT_SCROLLING = 8;

export function workerList() {
  let workers = null;
  let backlogs = null;
  return {
    every: 2000,
    title: () => "Workers",
    controls: () => h("h1", "Workers"),
    async load(params, signal) {
      const asked = [get("v1/workers", { fresh: false }, signal), get("ui/queues", {}, signal)];
      [{ workers }, { queues: backlogs }] = await Promise.all(asked);
    },
    draw: () => [queues(workers, backlogs), workers.length ? h("div.board", workers.map(worker)) : noWorkers()],
  };
}

function noWorkers() {
  const how = ["Submitted tasks wait until one starts with ", h("code", "attemptlog worker"), "."];
  return h("section.card", empty("No worker is alive", how));
}

const freeSlots = ({ slots, tasks, draining }) => (draining ? 0 : Math.max(0, (slots ?? 0) - tasks.length));

function queues(workers, backlogs) {
  const names = [...new Set([...workers.flatMap((it) => it.queues ?? []), ...backlogs.map((it) => it.name)])].sort();
  const tile = (name) => {
    const serving = workers.filter((it) => it.queues?.includes(name));
    const free = serving.reduce((sum, it) => sum + freeSlots(it), 0);
    const words = `${counted(serving.length, "worker")}, ${counted(free, "free slot")}`;
    const backlog = backlogs.find((it) => it.name === name);
    const tone = backlog?.no_taker ? "red" : free ? "green" : "amber";
    return h(
      "li",
      { key: name },
      h("strong.dotted", { class: tone }, h("bdi", name)),
      h("p.muted", words),
      backlog && h("p", `${waitingIn(backlog)}, `, h("a", { href: taskLink(backlog.task) }, "the first"), " for ", elapsed(backlog.since)),
      backlog?.no_taker && h("p.stuck.red", backlog.no_taker),
    );
  };
  return names.length > 0 && card("Queues", counted(workers.length, "worker"), h("ul.queues", names.map(tile)));
}

function worker(it) {
  const { name, slots, tasks } = it;
  const use = slots == null ? counted(tasks.length, "task") : `${number(tasks.length)} of ${counted(slots, "slot")}`;
  const item = ({ task, attempt_id, try_number, state }) =>
    h("li", { key: attempt_id }, taskLabel(task), h("span.muted", `try ${try_number}`), badge(state));
  return h(
    "div",
    { key: name },
    card(
      name,
      [it.draining && h("span.badge.amber", "draining"), use, slots > 0 && gauge(tasks.length, slots)],
      h("dl.terms", terms(it).map(([label, value]) => [h("dt", label), h("dd", value)])),
      tasks.length > 0 && h("ul.members", { tabindex: tasks.length > FIT_WITHOUT_SCROLLING && 0 }, tasks.map(item)),
    ),
  );
}

function terms({ queues, allow, workloads, seen_at }) {
  const codes = (texts) => texts.map((text) => [h("code", text), " "]);
  return [
    queues && ["Queues", codes(queues)],
    (allow.length > 0 || workloads) && ["Runs", [codes(allow), workloads && "Airflow's tasks"]],
    ["Heard from", ago(seen_at)],
  ].filter(Boolean);
}
