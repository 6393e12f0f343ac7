// A range of times in the address: `since` and `until` are times, and `since` may also be an age such as 24h.

import { serverNow } from "./api.js";
import { h } from "./dom.js";

const AGES = new Map([
  ["15m", ["Last 15 minutes", 900]],
  ["1h", ["Last hour", 3600]],
  ["24h", ["Last 24 hours", 86400]],
  ["7d", ["Last 7 days", 7 * 86400]],
]);
const WHOLE_YEAR = /^[12]\d{3}-/;

export const timesIn = (params) => ({ since: params.get("since"), until: params.get("until") });

// As the service takes them.
export function withExactTimes(filters) {
  const [, seconds] = AGES.get(filters.since) ?? [];
  return seconds ? { ...filters, since: new Date(serverNow() - seconds * 1000).toISOString() } : filters;
}

export function timeFilter(label, { since, until }, change) {
  const chosen = until || (since && !AGES.has(since)) ? "between" : (since ?? "");
  const today = `${new Date(serverNow()).toISOString().slice(0, 10)}T00:00:00Z`;
  const onchange = ({ target: { value } }) => change({ since: value === "between" ? today : value, until: null });
  const choices = [["", "Any time"], ...[...AGES].map(([age, [words]]) => [age, words]), ["between", "Between…"]];
  const options = choices.map(([value, words]) => h("option", { value }, words));
  return [
    h("label.field", h("span", label), h("select", { value: chosen, onchange }, options)),
    chosen === "between" && [
      timeField("From (UTC)", since, (time) => change({ since: time ?? (until ? null : today) })),
      timeField("Before (UTC)", until, (time) => change({ until: time })),
    ],
  ];
}

function timeField(label, time, change) {
  const value = Number.isNaN(Date.parse(time)) ? "" : new Date(time).toISOString().slice(0, 16);
  // The browser also reports each digit of a year that is still being typed.
  const onchange = ({ target }) => {
    if (WHOLE_YEAR.test(target.value)) change(`${target.value}:00Z`);
    else if (!target.value && !target.validity.badInput) change(null);
  };
  return h("label.field", h("span", label), h("input", { type: "datetime-local", value, onchange }));
}
