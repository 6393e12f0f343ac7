// Times are in UTC, as they are in the decisions' own words.

import { serverNow } from "./api.js";
import { h } from "./dom.js";

const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
let stoppedAt = null;

// Null lets them run again.
export const stopClocks = (at) => (stoppedAt = at);

export const number = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 1 });
export const megabytes = (bytes) => `${number(bytes / 1e6)}\u00a0MB`;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${/[.?]$/.test(text) ? "" : "."}`;
export const secondsSince = (time) => ((stoppedAt ?? serverNow()) - Date.parse(time)) / 1000;
export const elapsed = (time) => duration(secondsSince(time));

// The two largest units: "2 min 5 s".
export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const first = UNITS.findIndex(([, size]) => whole >= size);
  if (first < 0) return "0\u00a0s";
  const [[name, size], smaller] = UNITS.slice(first);
  const rest = smaller ? Math.floor((whole % size) / smaller[1]) : 0;
  return `${Math.floor(whole / size)}\u00a0${name}${rest ? ` ${rest}\u00a0${smaller[0]}` : ""}`;
}

export function exactDuration(seconds) {
  if (seconds >= 10) return duration(seconds);
  return seconds < 1 ? `${Math.max(0, Math.round(seconds * 1000))}\u00a0ms` : `${number(seconds)}\u00a0s`;
}

// Today's times need no date.
export function clockTime(time) {
  const [day, rest] = new Date(time).toISOString().split("T");
  return `${day === new Date(serverNow()).toISOString().slice(0, 10) ? "" : `${day} `}${rest.slice(0, 8)}`;
}

export const moment = (time, text = `${clockTime(time)}\u00a0UTC`) => h("time", { datetime: time, title: time }, text);
export const ago = (time) => moment(time, `${elapsed(time)} ago`);
