// The overview: what needs attention, counts by state, throughput and lag.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, counted, elapsed, number } from "../lib/format.js";
import { card, taskLabel } from "../lib/parts.js";
import { link, taskKey } from "../lib/routes.js";
import { TONES, stateName, tone } from "../lib/states.js";
import { waitingIn } from "./backlog.js";
import { noTasksYet } from "./no-tasks.js";
import { partitions, throughput } from "./pipeline.js";

const MOST_CONCERNS = 50;
const CONCERNS = [
  {
    name: "untaken",
    title: "Without a worker",
    tone: "amber",
    rule: "First in its queue, and no worker would take it",
    detail: (it) => [`${waitingIn(it)} in `, h("bdi", it.name), ", this one for ", elapsed(it.since), ". ", it.no_taker],
  },
  {
    name: "long_restarts",
    title: "Long in restarting",
    tone: "pink",
    rule: "Still not stopped after a minute",
    detail: (it) => [`try ${it.try_number} on `, h("bdi", it.hostname), ", for ", elapsed(it.since)],
  },
  {
    name: "retry_loops",
    title: "Retry loops",
    tone: "amber",
    rule: "Unfinished after three or more retries in a row",
    detail: (it) => `now at try ${it.try_number}`,
  },
  {
    name: "presumed_stops",
    title: "Presumed stops",
    tone: "red",
    rule: "In the last day. The process may still be alive",
    detail: (it) => [`try ${it.try_number} on `, h("bdi", it.hostname), ", ", ago(it.since)],
    linksToTry: true,
  },
];

export function overview(app) {
  const { watch } = app;
  let data = null;
  return {
    every: 2000,
    title: () => "Overview",
    async load(params, signal) {
      const [found, { queues }] = await Promise.all(["ui/overview", "ui/queues"].map((path) => get(path, {}, signal)));
      data = { ...found, untaken: queues.filter((it) => it.no_taker) };
    },
    // Lag comes from Kafka, so it is worth showing while the database is down.
    drawWithoutData: () => watch.status && partitions(watch),
    draw: () => [
      h("h1", "Overview"),
      counts(data),
      h("div.concerns", CONCERNS.map((kind) => concerns(kind, data[kind.name]))),
      app.session?.limited_to
        ? h("p", "Your token shows only ", h("bdi", app.session.limited_to), ".")
        : h("div.pipeline", throughput(data), partitions(watch)),
    ],
  };
}

function counts({ counts: byState, uncounted }) {
  const total = Object.values(byState).reduce((sum, count) => sum + count, 0);
  if (!total) return h("section.card", noTasksYet());
  const tile = (state) =>
    h(
      "a.tile",
      { key: state, href: link("tasks", { state }), class: byState[state] ? tone(state) : "grey zero" },
      h("span.dotted", stateName(state)),
      h("strong", number(byState[state] ?? 0), uncounted.includes(state) && "+"),
    );
  const all = h("a", { href: link("tasks") }, uncounted.length > 0 && "At least ", counted(total, "task"));
  return card("Tasks by state", all, h("div.tiles", Object.keys(TONES).map(tile)));
}

function concerns(kind, found) {
  const item = (it) =>
    h(
      "li",
      { key: `${taskKey(it.task)}${it.try_number}` },
      taskLabel(it.task, kind.linksToTry ? it.try_number : null),
      h("p.muted", kind.detail(it)),
    );
  const count = found.length > MOST_CONCERNS ? `${MOST_CONCERNS}+` : found.length;
  return card(
    kind.title,
    h("span.badge", { class: found.length ? kind.tone : "green" }, count || "none"),
    h("p.rule", kind.rule),
    found.length > 0 && h("ul.concern-list", found.slice(0, MOST_CONCERNS).map(item)),
  );
}
