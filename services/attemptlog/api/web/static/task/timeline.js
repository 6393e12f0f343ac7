// The attempts as a waterfall. They never overlap, so each row begins where the one above it ends.

import { h } from "../lib/dom.js";
import { clockTime, exactDuration } from "../lib/format.js";
import { card } from "../lib/parts.js";
import { taskLink } from "../lib/routes.js";
import { EVIDENCE, worker } from "../lib/states.js";
import { outcome } from "./interventions.js";

const PHASES = {
  backoff: ["backing off", "amber"],
  waiting: ["waiting", "grey"],
  queued: ["queued", "teal"],
  running: ["running", "blue"],
  paused: ["paused", "violet"],
  stopping: ["shutting down", "pink"],
};
const REPLACED = { retry: "retried", superseded: "superseded", orphan: "orphaned", import: "imported" };

const secondsOf = ({ start, end }) => Math.max(0, (Date.parse(end) - Date.parse(start)) / 1000);
// By the logarithm, so that an hour's backoff leaves room to see a two-second run.
const widthOf = (phase) => 0.15 + Math.log1p(secondsOf(phase));
const sum = (phases, measure) => phases.reduce((total, phase) => total + measure(phase), 0);

export function timeline({ task, tries: known, chosen, now }) {
  // A phase that lasts is drawn up to the last answer, and no further.
  const until = (phase) => ({ ...phase, open: !phase.end, end: phase.end ?? now });
  const tries = known.map((it) => ({ ...it, phases: it.phases.map(until) }));
  const whole = sum(tries.flatMap((it) => it.phases), widthOf) || 1;
  let left = 0;
  const rows = tries.map(({ attempt, phases, interventions }) => {
    const vars = { left: left / whole, width: sum(phases, widthOf) / whole };
    left += sum(phases, widthOf);
    return h(
      "li",
      { key: attempt.try_number, class: attempt === chosen?.attempt && tries.length > 1 && "chosen" },
      identity(task, attempt, interventions),
      h("div.course", h("div.track", h("div.span", { vars }, phases.map(segment))), totals(phases)),
      ending(attempt),
    );
  });
  return card("Timeline", "Long phases are drawn shortened", h("ol.timeline", rows));
}

function identity(task, attempt, interventions) {
  const { try_number, archive_reason, attempt_id } = attempt;
  return h(
    "div.identity",
    h(
      "p",
      h("a", { href: taskLink(task, try_number) }, `Try ${try_number}`),
      outcome({ attempt, interventions }),
      archive_reason in REPLACED && h("span.deeds", REPLACED[archive_reason]),
    ),
    h("code", attempt_id),
  );
}

function segment(phase) {
  const [name, tone] = PHASES[phase.kind];
  const title = `${name} for ${exactDuration(secondsOf(phase))}, from ${clockTime(phase.start)} UTC`;
  return h("i", { class: `${tone} ${phase.open ? "open" : ""}`, title, vars: { grow: 10 * widthOf(phase) } });
}

function totals(phases) {
  const total = (kind) => {
    const seconds = sum(phases.filter((phase) => phase.kind === kind), secondsOf);
    return h("span.dotted", { key: kind, class: PHASES[kind][1] }, `${PHASES[kind][0]} ${exactDuration(seconds)}`);
  };
  return h("p.totals", [...new Set(phases.map((phase) => phase.kind))].map(total));
}

function ending(attempt) {
  const { stop_evidence: evidence, live, end_date } = attempt;
  const pending = live && !end_date && evidence === "never_started";
  const words = pending ? "Not started yet" : (EVIDENCE[evidence] ?? "No evidence of a stop yet");
  return h(
    "div.ending",
    h("p", { class: evidence === "presumed" && "unproven", title: evidence }, words),
    attempt.hostname && h("p.muted", worker(attempt)),
  );
}
