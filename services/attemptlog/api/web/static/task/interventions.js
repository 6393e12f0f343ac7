// Saying who marked or cleared a try.

import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { badge, stateName } from "../lib/states.js";

export const markIn = (interventions) => interventions.find((it) => it.kind === "marked");

function deed({ kind, state, actor, in_airflow }) {
  const what = kind === "marked" ? `Marked ${stateName(state)}` : "Cleared";
  return `${what}${in_airflow ? " in Airflow" : ""}${actor ? ` by ${actor}` : ""}`;
}

export function account(it) {
  return [h("strong", deed(it)), " at ", moment(it.at), it.note ? [": “", h("bdi", it.note), "”"] : "."];
}

// A try's state, and beside it whatever a person did to bring that about.
export function outcome({ attempt, interventions }) {
  const kinds = new Set([...interventions.map((it) => it.kind), attempt.archive_reason === "clear" && "cleared"]);
  kinds.delete(false);
  return [badge(attempt.state), kinds.size > 0 && [" ", h("span.deeds", [...kinds].join(", "))]];
}
