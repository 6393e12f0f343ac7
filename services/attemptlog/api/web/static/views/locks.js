// The locks that are held or waited for: who holds each, and whose turn is next.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, elapsed, number } from "../lib/format.js";
import { card, empty, gauge, taskLabel } from "../lib/parts.js";
import { link, taskKey } from "../lib/routes.js";
import { badge } from "../lib/states.js";

export function lockList() {
  let name = null;
  let locks = null;

  function nothing() {
    if (name) return empty("This lock is free", "No task holds it or waits for it.");
    return empty("No lock is held or waited for", ["A task asks for one with ", h("code", "--lock NAME"), "."]);
  }

  return {
    every: 2000,
    title: () => "Locks",
    navigated: (params) => (name = params.get("name")),
    controls: () => [
      h("h1", "Locks"),
      name && h("p.meaning", "Only ", h("code", name), ". ", h("a", { href: link("locks") }, "Show all locks")),
    ],
    async load(params, signal) {
      locks = (await get("v1/locks", { fresh: false }, signal)).locks.filter((it) => !name || it.name === name);
    },
    draw: () => (locks.length ? h("div.board", locks.map(lock)) : h("section.card", nothing())),
  };
}

function lock({ name, limit, holders, waiters, waiting }) {
  const shown = waiting > waiters.length ? `, the first ${number(waiters.length)} shown` : "";
  return h(
    "div",
    { key: name },
    card(
      name,
      [`${number(holders.length)} of ${counted(limit, "slot")}`, gauge(holders.length, limit)],
      holders.length > 0 && group("Held by", holders.map(holder)),
      waiting > 0 && group(`${number(waiting)} waiting, in turn${shown}`, waiters.map(waiter)),
    ),
  );
}

const group = (title, items) => [h("h3.group", title), h("ol.members", { "aria-label": title }, items)];

function holder({ task, try_number, state, token, since }) {
  const standing = try_number == null ? h("span.badge.grey", "being freed") : badge(state);
  const props = { key: token, title: `Fencing token ${token}` };
  return h("li", props, taskLabel(task), h("span.muted", `for ${elapsed(since)}`), standing);
}

function waiter({ task, priority, since }) {
  const rank = priority !== 0 && h("span.tag", `priority ${priority}`);
  return h("li", { key: taskKey(task) }, taskLabel(task), since && h("span.muted", `for ${elapsed(since)}`), rank);
}
