// Who did what: the decisions of all tasks, by actor, type, Dag and time.

import { get } from "../lib/api.js";
import { h, hasSelection } from "../lib/dom.js";
import { clockTime, moment } from "../lib/format.js";
import { pager } from "../lib/pager.js";
import { empty, table, taskLabel } from "../lib/parts.js";
import { link } from "../lib/routes.js";
import { timeFilter, timesIn, withExactTimes } from "../lib/time-filter.js";

const PAGE = 50;
// What people do, among the many decisions of workers and the scheduler.
const BY_HAND = "clear,mark,resume,forget";
const OUTCOMES = { rejected: "red", unchanged: "grey" };

export function decisionSearch() {
  const pages = pager("decisions");
  let filters = null;
  let types = null;
  let page = null;
  const addressWith = (changes) => link("decisions", { ...filters, ...changes });
  const change = (changes) => (location.hash = addressWith(changes));

  function navigated(params) {
    const type = params.getAll("type").filter(Boolean);
    filters = { actor: params.get("actor"), type, dag_id: params.get("dag_id"), ...timesIn(params) };
    page = null;
    pages.navigated(filters, params);
  }

  async function load(params, signal) {
    types ??= await get("ui/decision-types", {}, signal);
    const wanted = { ...withExactTimes(filters), cursor: params.get("cursor"), limit: PAGE, fresh: false };
    const found = await get("v1/decisions/search", wanted, signal);
    const rows = document.querySelector(".deeds");
    // A decision never changes, so rows that are being read can stay.
    if (!page || !rows || !(hasSelection(rows) || rows.matches(":has(:focus-visible)"))) page = found;
  }

  function textField(label, name, placeholder) {
    const onchange = ({ target }) => change({ [name]: target.value.trim() });
    const props = { type: "search", value: filters[name] ?? "", placeholder, spellcheck: "false", autocapitalize: "off" };
    // Emptying the field with its cross is no `change`.
    const oninput = (event) => event.target.value || onchange(event);
    return h("label.field.grow", h("span", label), h("input", { ...props, onchange, oninput }));
  }

  function typeField() {
    const value = filters.type.join();
    const choices = [...new Set(["", BY_HAND, ...(types ?? []), value])];
    const onchange = ({ target }) => change({ type: target.value.split(",") });
    const options = choices.map((type) => h("option", { key: type, value: type }, type.replaceAll(",", ", ") || "Any type"));
    return h("label.field", h("span", "Type"), h("select", { value, onchange }, options));
  }

  function row({ at, deed, task, outcome, explanation, origin }) {
    const ineffective = OUTCOMES[outcome] && h("span.badge", { class: OUTCOMES[outcome] }, outcome);
    const narrowing = (changes, text) => h("a", { href: addressWith(changes) }, h("bdi", text));
    return h(
      "tr",
      { key: origin && JSON.stringify(origin) },
      h("td.when", moment(at, clockTime(at))),
      h("td.actor", deed.actor ? narrowing({ actor: deed.actor }, deed.actor) : h("span.muted", "not named")),
      h("td.type", narrowing({ type: deed.type }, deed.type), " ", ineffective),
      h("td.name", taskLabel(task)),
      h("td.words", explanation),
    );
  }

  function draw() {
    const rows = table(["Time (UTC)", "Who", "Did", "To", "What happened"], page.decisions.map(row), { class: "deeds" });
    const way = h("a", { href: link("decisions") }, "Remove the filters");
    const none = empty("No decision matches", "The actor and the Dag id must be whole, in the same case.", way);
    return h("section.card", page.decisions.length ? rows : none, pages.draw(page.next_cursor));
  }

  const controls = () => [
    h("h1", "Who did what"),
    h(
      "div.fields",
      { role: "search" },
      textField("Actor", "actor", "Anyone"),
      typeField(),
      textField("Dag id", "dag_id", "Any Dag"),
      timeFilter("Time", filters, change),
    ),
  ];

  return { every: 5000, title: () => "Who did what", navigated, controls, load, draw };
}
