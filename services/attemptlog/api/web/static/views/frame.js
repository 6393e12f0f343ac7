// What surrounds every view: the navigation, the connection's state and who is signed in.

import { h } from "../lib/dom.js";
import { clockTime, sentence } from "../lib/format.js";
import { backlog } from "../lib/partition-watch.js";
import { brand, button } from "../lib/parts.js";
import { currentRoute, link } from "../lib/routes.js";
import { isDark, switchTheme } from "../lib/theme.js";

export function frame(app, key, content) {
  const cutOff = Boolean(app.problem?.passing);
  return h(
    "div.frame",
    { key: "frame" },
    h("header.top", brand(link("")), navigation(), account(app, cutOff)),
    h("div.banner", { role: "alert" }, cutOff ? app.loadedAt && staleWarning(app) : lagWarning(app)),
    h("main", { key, tabindex: -1, class: cutOff && "stale" }, content),
  );
}

function navigation() {
  const { name } = currentRoute();
  const item = (label, href, current) => h("a", { href, "aria-current": current && "page" }, label);
  return h(
    "nav",
    { "aria-label": "Views" },
    item("Overview", link(""), name === ""),
    item("Tasks", link("tasks"), name.startsWith("task")),
    item("API", "docs"),
  );
}

function account({ session, signOut }, cutOff) {
  return h(
    "div.account",
    h("span.connection", { class: cutOff ? "red" : "green" }, cutOff ? "Disconnected" : "Connected"),
    session && h("span.who", session.subject, session.scope !== "operator" && " (read-only)"),
    button(isDark() ? "Light" : "Dark", switchTheme, { class: "quiet", title: "Switch between light and dark" }),
    button("Sign out", () => signOut(), { class: "quiet" }),
  );
}

function staleWarning({ problem, loadedAt }) {
  const known = `This is what was known at ${clockTime(loadedAt)} UTC. Trying again…`;
  return h("p", h("strong", sentence(problem.message)), " ", known);
}

function lagWarning({ watch }) {
  const behind = backlog(watch);
  const way = h("a", { href: link("") }, "See the partitions");
  return behind && h("p", h("strong", behind), " What you see may be out of date. ", way);
}
