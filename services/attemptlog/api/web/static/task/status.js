// The panel that says how a task stands, and what is in its way.

import { h } from "../lib/dom.js";
import { clockTime } from "../lib/format.js";
import { link, taskLink, taskPath } from "../lib/routes.js";
import { FINISHED, stateName } from "../lib/states.js";
import { account, markIn } from "./interventions.js";
import { withoutCodes } from "./log/terminal.js";
import { onWhichTry, situation } from "./situation.js";

export function status(shown) {
  const { task, obstacles, interventions, stale, now } = shown;
  const { title, detail, tone, facts } = situation(task);
  const mark = FINISHED.includes(task.state) && !task.held && markIn(interventions);
  const headline = mark ? `Marked ${stateName(mark.state)} ${onWhichTry(task)}` : title;
  // The facts count on from the last answer, and would soon tell of a silent worker or a retry that is overdue.
  if (stale) {
    const words = `That was at ${clockTime(now)} UTC, and nothing newer has come from the service.`;
    return panel("grey", h("div", h("h2", `Last known: ${lasting(task, headline)}`), h("p", words)));
  }
  const reasons = [...interventions.map(account), ...inTheWay(obstacles)];
  return panel(
    tone,
    h("div", h("h2", headline), h("p", detail), reasons.map((it) => h("p.reason", it)), cause(shown)),
    h("dl.facts", facts.map(([label, value]) => h("div", { key: label }, h("dt", label), h("dd", value)))),
  );
}

const panel = (tone, ...body) => h("section.situation", { class: tone, "aria-label": "Status" }, body);

// A headline without a countdown.
function lasting({ state }, title) {
  return { up_for_retry: "Waiting to retry", up_for_reschedule: "Waiting to continue" }[state] ?? title;
}

function inTheWay({ locks, no_taker, behind, trigger }) {
  return [
    ...locks.map(heldLock),
    no_taker && [no_taker, " ", h("a", { href: link("workers") }, "See the workers")],
    ...behind.map((it) => [h("strong", `Airflow's try ${it.try_number}`), " waits until this try's process has gone."]),
    trigger && ["Its trigger is ", h("code", trigger), "."],
  ].filter(Boolean);
}

function heldLock({ name, holders, more }) {
  const holder = (task, index) => [index > 0 && ", ", h("a", { href: taskLink(task) }, h("bdi", taskPath(task)))];
  const named = holders.length ? holders.map(holder) : "a task that your token does not show";
  const lock = h("a", { href: link("locks", { name }) }, h("bdi", name));
  return ["The lock ", lock, " is held by ", named, more > 0 && ` and ${more} more`, "."];
}

function cause({ task, tries }) {
  const failed = task.state === "up_for_retry" && tries.find((it) => it.attempt.try_number === task.try_number - 1);
  const line = failed?.attempt?.error?.trim().split("\n").at(-1);
  return line && h("code.cause", withoutCodes(line));
}
