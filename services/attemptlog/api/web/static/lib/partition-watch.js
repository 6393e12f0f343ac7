// The partitions' owners and lag. They load apart from the views, so that a slow Kafka holds up nothing else.

import { get } from "./api.js";
import { counted } from "./format.js";

export const WORRYING_LAG = 1000;
const EVERY_MS = 3000;

export function partitionWatch(redraw) {
  let dueAt = 0;
  return {
    status: null,
    problem: null,
    async refresh() {
      if (performance.now() < dueAt) return;
      dueAt = Infinity;
      try {
        [this.status, this.problem] = [await get("v1/status"), null];
      } catch (error) {
        this.problem = error.message;
      }
      dueAt = performance.now() + EVERY_MS;
      redraw();
    },
  };
}

// The API can answer promptly from tables that are out of date, and then the page must not look current.
export function backlog({ status, problem }) {
  if (problem) return "The partitions cannot be checked.";
  if (!status) return null;
  const stuck = (role) =>
    status.partitions
      .filter((it) => !it[role] || it[`${role}_lag`] >= WORRYING_LAG || it.stalls.length > 0)
      .reduce((sum, it) => sum + it[`${role}_lag`], 0);
  if (stuck("projector")) return `The tables are ${counted(stuck("projector"), "decision")} behind.`;
  if (stuck("writer")) return `The writer is ${counted(stuck("writer"), "command")} behind.`;
  const unreadable = status.partitions.filter((it) => it.stalls.some(({ cause }) => cause === "unreadable")).length;
  return unreadable ? `${counted(unreadable, "partition")} cannot be read.` : null;
}
