// The task list's search box and filters. They only change the address.

import { connection } from "../lib/connection.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { link, replaceRoute } from "../lib/routes.js";
import { TONES, stateName, tone } from "../lib/states.js";
import { timeFilter, timesIn } from "../lib/time-filter.js";

const TYPING_MS = 200;
const EXAMPLES = ["2026-12-24", "dag/run/task", "dag/*/task", "task [3]"].map((it) => [h("code", it), ", "]);
const HINT = ["The start of a Dag, run or task id, in the same case; or ", EXAMPLES, "or an attempt's UUID."];

export const filtersIn = (params) => ({ q: params.get("q"), state: params.getAll("state"), ...timesIn(params) });
export const isFiltered = ({ q, state, since, until }) => Boolean(q || since || until) || state.length > 0;

export function filterBar() {
  const box = Object.assign(document.createElement("input"), {
    type: "search",
    ariaLabel: "Search tasks",
    placeholder: "Search tasks  ( / )",
    spellcheck: false,
    autocapitalize: "off",
    maxLength: 2000,
  });
  let filters = null;
  let typing = null;
  let searched = null;
  let counts = null;

  function cancel() {
    clearTimeout(typing);
    typing = null;
  }

  function addressWith(changes) {
    cancel();
    searched = box.value.trim();
    return link("tasks", { ...filters, q: searched, ...changes });
  }

  box.oninput = () => {
    cancel();
    typing = setTimeout(() => replaceRoute(addressWith({})), TYPING_MS);
  };

  function show(wanted) {
    filters = wanted;
    // Letters may have been typed since this very search was put into the address.
    if ((filters.q ?? "") === searched) return;
    cancel();
    box.value = searched = filters.q ?? "";
  }

  function draw(page) {
    const change = (changes) => (location.hash = addressWith(changes));
    // They outlast a load, so that no chip moves from under the pointer.
    if (page || connection.trouble) counts = page?.counts;
    return h(
      "div.filters",
      h("div.fields.inline", box, timeFilter("Changed", filters, change)),
      h("p.meaning", filters.q ? meaning(page?.meaning) : HINT),
      // The counts are of all tasks, so beside a search or a time they would mislead.
      stateChips(filters.state, isFiltered({ ...filters, state: [] }) ? null : counts, change),
    );
  }

  return { show, draw, cancel, focus: () => (box.focus(), box.select()) };
}

function meaning(terms) {
  if (!terms) return "\u00a0";
  if (!terms.length) return "All tasks.";
  return ["Tasks", terms.map(([words, text], index) => [index ? ", " : " ", words, " ", h("code", text)]), "."];
}

function stateChips(chosen, counts, change) {
  const chip = (state) => {
    const on = chosen.includes(state);
    const onclick = () => change({ state: on ? chosen.filter((it) => it !== state) : [...chosen, state] });
    return h(
      "button.chip.dotted",
      { key: state, class: tone(state), "aria-pressed": String(on), onclick },
      stateName(state),
      counts && h("span.muted", number(counts[state] ?? 0)),
    );
  };
  return h("div.chips", { role: "group", "aria-label": "States" }, Object.keys(TONES).map(chip));
}
