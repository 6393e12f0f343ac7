// The words and colours of states and of stop evidence.

import { h } from "./dom.js";

// In the order of a task's life. The null state is spelled "null", as in the API's filters.
export const TONES = {
  null: "grey",
  scheduled: "grey",
  queued: "teal",
  running: "blue",
  restarting: "pink",
  up_for_retry: "amber",
  up_for_reschedule: "violet",
  deferred: "violet",
  awaiting_input: "violet",
  success: "green",
  failed: "red",
  upstream_failed: "red",
  skipped: "grey",
  removed: "grey",
};
export const FINISHED = ["success", "failed", "skipped", "upstream_failed", "removed"];

export const EVIDENCE = {
  worker_report: "The worker reported its end",
  supervisor_ack: "The supervisor confirmed the stop",
  executor_event: "The executor saw it exit",
  presumed: "Presumed stopped, without proof",
  never_started: "Never started",
  unknown: "Imported, so its stop is not on record",
};

export const stateName = (state) => ((state ?? "null") === "null" ? "no state" : state.replaceAll("_", " "));
export const tone = (state) => TONES[state ?? "null"];
export const badge = (state) => h("span.badge", { class: tone(state) }, stateName(state));
export const worker = ({ hostname, pid }) => (pid == null ? hostname : `${hostname} (pid ${pid})`);

// An attempt that no worker has started has no log. An imported one may have run without our knowing when.
export const hasStarted = (attempt) => attempt.start_date != null || attempt.stop_evidence !== "never_started";
