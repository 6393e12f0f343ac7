import { connection } from "../lib/connection.js";
import { h } from "../lib/dom.js";
import { empty } from "../lib/parts.js";

export function noTasksYet() {
  if (connection.trouble) return empty("Waiting for the service", "This page tries again by itself.");
  return empty(
    "No tasks yet",
    "A task appears here as soon as it is registered. To try one in a checkout:",
    h("code", "./run attemptlog run demo/first/hello -- echo hello"),
    ["Where attemptlog is installed, leave out ", h("code", "./run"), "."],
  );
}
