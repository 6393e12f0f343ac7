// What surrounds every view: the navigation, the connection's state and who is signed in.

import { h } from "../lib/dom.js";
import { clockTime, sentence } from "../lib/format.js";
import { backlog } from "../lib/partition-watch.js";
import { brand, button } from "../lib/parts.js";
import { currentRoute, link } from "../lib/routes.js";
import { isDark, switchTheme } from "../lib/theme.js";

// `knownAt` is the time of the data in the content, if it has any.
export function frame(app, key, content, { trouble, connected, knownAt }) {
  const state = trouble ? ["red", "Disconnected"] : connected ? ["green", "Connected"] : ["grey", "Connecting…"];
  return h(
    "div.frame",
    { key: "frame" },
    h("header.top", brand(link("")), navigation(), account(app, state)),
    h("div.banner", { role: "alert" }, trouble ? knownAt && staleWarning(trouble, knownAt) : lagWarning(app)),
    h("main", { key, tabindex: -1, class: trouble && "stale" }, content),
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
    item("Workers", link("workers"), name === "workers"),
    item("Locks", link("locks"), name === "locks"),
    item("Who did what", link("decisions"), name === "decisions"),
    item("API", "docs"),
  );
}

function account({ session, signOut }, [tone, words]) {
  return h(
    "div.account",
    h("span.connection", { class: tone }, words),
    session && h("span.who", session.subject, session.scope !== "operator" && " (read-only)"),
    button(isDark() ? "Light" : "Dark", switchTheme, { class: "quiet", title: "Switch between light and dark" }),
    button("Sign out", () => signOut(), { class: "quiet" }),
  );
}

function staleWarning(trouble, knownAt) {
  const known = `This is what was known at ${clockTime(knownAt)} UTC. Trying again…`;
  return h("p", h("strong", sentence(trouble)), " ", known);
}

function lagWarning({ watch }) {
  const behind = backlog(watch);
  const way = h("a", { href: link("") }, "See the partitions");
  return behind && h("p", h("strong", behind), " What you see may be out of date. ", way);
}
