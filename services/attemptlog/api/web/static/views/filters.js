// The search box and the state filters. Both only change the address.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { link, replaceRoute } from "../lib/routes.js";
import { TONES, stateName, tone } from "../lib/states.js";

const TYPING_MS = 200;
const FIELDS = { dag_id: "Dag id", run_id: "run id", task_id: "task id", attempt_id: "attempt" };
const HINT = [
  "Matches the start of a Dag, task or run id, in the same case; a path such as ",
  h("code", "dag/run/task"), " or ", h("code", "dag/*/task"), "; or an attempt's UUID.",
];

export const filtersIn = (params) => ({ q: params.get("q"), field: params.get("field"), state: params.getAll("state") });

export function searchBox() {
  const element = Object.assign(document.createElement("input"), {
    type: "search",
    ariaLabel: "Search tasks",
    placeholder: "Search tasks  ( / )",
    spellcheck: false,
    autocapitalize: "off",
    maxLength: 2000,
  });
  let filters = null;
  let typing = null;
  const cancel = () => clearTimeout(typing);
  element.oninput = () => {
    cancel();
    typing = setTimeout(() => {
      typing = null;
      replaceRoute(link("tasks", { state: filters.state, q: element.value.trim() }));
    }, TYPING_MS);
  };
  const show = (wanted) => {
    filters = wanted;
    if (typing == null && element.value.trim() !== (filters.q ?? "")) element.value = filters.q ?? "";
  };
  return { element, show, cancel };
}

export function meaningOfSearch(filters, { meaning, other_fields }) {
  if (!filters.q || !meaning) return h("p.meaning", HINT);
  const other = (field) => [" ", h("a", { href: link("tasks", { ...filters, field }) }, `Match ${FIELDS[field]}s instead`)];
  return h("p.meaning", "Tasks ", conditions(meaning), ".", other_fields.map(other));
}

function conditions({ field, prefix, exact }) {
  if (field === "attempt_id") return ["with the attempt ", h("code", prefix)];
  const parts = Object.entries(exact).map(([name, value]) => [`whose ${FIELDS[name]} is `, h("code", value)]);
  if (prefix) parts.push([`whose ${FIELDS[field]} starts with `, h("code", prefix)]);
  return parts.map((part, index) => [index > 0 && " and ", part]);
}

export function stateChips(filters, counts) {
  const chip = (state) => {
    const on = filters.state.includes(state);
    const toggled = on ? filters.state.filter((it) => it !== state) : [...filters.state, state];
    const onclick = () => (location.hash = link("tasks", { ...filters, state: toggled }));
    return h(
      "button.chip.dotted",
      { key: state, class: tone(state), "aria-pressed": String(on), onclick },
      stateName(state),
      // The counts are of all tasks, so beside a search they would mislead.
      !filters.q && h("span.muted", number(counts[state] ?? 0)),
    );
  };
  return h("div.chips", { role: "group", "aria-label": "States" }, Object.keys(TONES).map(chip));
}
