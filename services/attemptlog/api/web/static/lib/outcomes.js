// What became of a command that was sent through the dialog.

import { sentence } from "./format.js";
import { stateName } from "./states.js";

// A duplicate is the second arrival of a command whose first was accepted.
export const tookEffect = ({ outcome, reason }) => outcome === "applied" || reason === "duplicate";

// Why a command was refused, or changed nothing.
export function refusal(decision) {
  const doubt = decision.resent ? " The first sending, whose answer was lost, may be what changed it." : "";
  return decision.outcome === "unchanged" ? needless(decision) : `${objection(decision)}${doubt}`;
}

const attempt = ({ try_number }) => (try_number ? `Try ${try_number}` : "The task");
export const standing = (live) => `${attempt(live)} ${live.state ? `is now ${stateName(live.state)}` : "now has no state"}`;

function needless({ type, live }) {
  if (type !== "clear") return `${attempt(live)} was already ${stateName(live.state)}.`;
  if (live.state === "restarting") return `${attempt(live)} was already cleared, and waits for its process to stop.`;
  return `${attempt(live)} has not begun and its retry budget is full, so there was nothing to clear.`;
}

function objection({ reason, message, live, seen }) {
  const before = seen.state ? `It was ${stateName(seen.state)}` : "It had no state";
  switch (reason) {
    case "archived":
      return `That attempt has been replaced by try ${live.try_number}, which was left alone.`;
    case "running":
      return `Try ${live.try_number} has started running since, and was left alone.`;
    case "not_found":
      return `The task has been forgotten since.${live ? " A new task of the same name was left alone." : ""}`;
    case "stale_dispatch":
      return `${before} when you looked, and has been handed to a worker since. ${standing(live)}, and was left alone.`;
    case "stale_state":
      return `${before} when you looked. ${standing(live)}, and was left alone.`;
    default:
      return sentence(message ?? reason);
  }
}
