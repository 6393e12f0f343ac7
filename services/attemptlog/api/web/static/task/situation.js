// What a task is waiting for: a headline, a sentence more, and the facts that bear on it.

import { ago, counted, duration, elapsed, exactDuration, moment, number, secondsSince } from "../lib/format.js";
import { EVIDENCE, FINISHED, stateName, tone, worker } from "../lib/states.js";

export function situation(task) {
  const marked = task.held && FINISHED.includes(task.state);
  const usual = task.awaits_locks ? awaitingLocks : (BY_STATE[task.state ?? "null"] ?? finished);
  const describe = marked ? stopping : usual;
  const { facts = [], ...words } = describe(task);
  return { ...words, tone: marked ? "pink" : tone(task.state), facts: facts.filter(([, value]) => value) };
}

export const countdown = (due) => (secondsSince(due) < 0 ? `in ${duration(Math.ceil(-secondsSince(due)))}` : "now");

export const onWhichTry = ({ try_number }) => (try_number ? `on try ${try_number}` : "before any attempt");

const after = (time, seconds) => new Date(Date.parse(time) + seconds * 1000).toISOString();
const waiting = (task) => ["Waited so far", elapsed(task.state_since)];
const driver = (task) => (task.policy.run ? "The scheduler" : "Its publisher");
const triesLeft = (task) => ["Retries left after this try", number(Math.max(0, task.max_tries - task.try_number + 1))];

const BY_STATE = {
  null: (task) => ({
    title: "Waiting to be scheduled",
    detail: task.try_number
      ? `Try ${task.try_number} is allocated. ${driver(task)} schedules it.`
      : `No attempt is allocated yet. ${driver(task)} allocates try 1 by scheduling the task.`,
    facts: [waiting(task), ["Not before", task.due_at && moment(task.due_at)]],
  }),
  scheduled: (task) => ({
    title: task.policy.run ? "Waiting for a worker" : "Waiting to be queued",
    detail: task.policy.run
      ? `Try ${task.try_number} is due. It needs a free worker that serves its queue and allows its command.`
      : `Try ${task.try_number} is due. Its publisher queues it.`,
    facts: [waiting(task), ["Queue", task.policy.run && (task.policy.queue ?? "default")], ["Priority", task.policy.priority]],
  }),
  queued: (task) => ({
    title: "Waiting for a worker to start it",
    detail: `Try ${task.try_number} is queued. If no worker starts it, it times out.`,
    facts: [
      ["Executor", task.executor],
      waiting(task),
      ["Times out", countdown(after(task.state_since, task.policy.queue_timeout))],
    ],
  }),
  running: (task) => ({
    title: `Running on ${task.hostname}`,
    detail: `Try ${task.try_number} has sent ${counted(task.heartbeats, "heartbeat")}.`,
    facts: [["Running for", elapsed(task.state_since)], ...signsOfLife(task)],
  }),
  restarting: stopping,
  up_for_retry: (task) => ({
    title: secondsSince(task.due_at) < 0 ? `Retrying ${countdown(task.due_at)}` : "The retry is due",
    detail: `Try ${task.try_number - 1} failed. ${driver(task)} schedules try ${task.try_number} after the delay.`,
    facts: [["Due at", task.due_at && moment(task.due_at)], waiting(task), triesLeft(task)],
  }),
  up_for_reschedule: (task) => ({
    title: secondsSince(task.due_at) < 0 ? `Continuing ${countdown(task.due_at)}` : "Due to continue",
    detail: `Try ${task.try_number} gave up its worker, and goes on as the same attempt.`,
    facts: [["Due at", task.due_at && moment(task.due_at)], ["Rescheduled", counted(task.reschedule_count, "time")]],
  }),
  deferred: (task) => suspended(task, "Waiting for its trigger"),
  awaiting_input: awaitingInput,
};

// That is also the state of Airflow's try between the end of its process and Airflow's word on it.
function awaitingInput(task) {
  if (!task.external || task.observed === "awaiting_input") return suspended(task, "Waiting for input");
  const detail = `Try ${task.try_number} has no process. Only Airflow knows how it ended.`;
  return { title: "Waiting for Airflow's verdict", detail, facts: [waiting(task)] };
}

function awaitingLocks(task) {
  const names = Object.keys(task.policy.locks);
  return {
    title: `Waiting for ${names.length === 1 ? "a lock" : "its locks"}`,
    detail: `Try ${task.try_number} needs a slot in ${names.join(", ")}. Slots go by priority, and then by age.`,
    facts: [waiting(task)],
  };
}

function whyStopping({ state, try_number, stop_cause }) {
  if (stop_cause === "run_timeout") return `Try ${try_number} passed its run timeout, and fails once it has stopped.`;
  if (stop_cause) return `Airflow no longer wants try ${try_number}.`;
  return state === "restarting"
    ? `Try ${try_number} was cleared. Try ${try_number + 1} is allocated once its process has stopped.`
    : `Try ${try_number} was marked ${stateName(state)}, but its process may still be running.`;
}

function stopping(task) {
  return { title: "Waiting for the worker to stop", detail: whyStopping(task), facts: [waiting(task), ...signsOfLife(task)] };
}

function signsOfLife(task) {
  const heard = task.last_sign_of_life;
  return [
    ["Worker", task.hostname && worker(task)],
    ["Last sign of life", heard && ago(heard)],
    ["If silent, presumed stopped", heard && task.hold_timeout != null && countdown(after(heard, task.hold_timeout))],
  ];
}

function suspended(task, title) {
  return {
    title,
    detail: `Try ${task.try_number} holds no worker, and goes on as the same attempt when it is resumed.`,
    facts: [waiting(task), ["Times out", !task.external && (task.deferred_until ? countdown(task.deferred_until) : "never")]],
  };
}

function finished(task) {
  const { state, start_date, end_date } = task;
  const ending = { success: "Succeeded", failed: "Failed", skipped: "Skipped", removed: "Removed" }[state];
  // A row does not say that it was marked, but no try succeeds by itself without its worker's report.
  const decreed = state === "success" && !task.external && !["worker_report", "unknown"].includes(task.stop_evidence);
  return {
    title: `${decreed ? "Set to success" : (ending ?? "Failed upstream")} ${onWhichTry(task)}`,
    detail: task.external ? "Only Airflow can run it again." : "Nothing more happens unless the task is cleared.",
    facts: [
      ["Ended", end_date && moment(end_date)],
      ["Took", start_date && end_date && exactDuration((Date.parse(end_date) - Date.parse(start_date)) / 1000)],
      ["Worker", task.hostname && worker(task)],
      ["Stop evidence", EVIDENCE[task.stop_evidence]],
      ["In Airflow", task.observed && stateName(task.observed)],
    ],
  };
}
