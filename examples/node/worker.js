// Runs the tasks of the queue "node" whose `run` has the key "shout", speaking only HTTP. Usage: node worker.js
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

const { ATTEMPTLOG_URL: url, ATTEMPTLOG_TOKEN: token } = process.env;
const owner = { hostname: hostname(), pid: process.pid };

// The work itself. It must end soon after the signal fires.
async function shout(run, tryNumber, signal) {
  await sleep(Number(process.env.SHOUT_MILLISECONDS ?? 100), undefined, { signal });
  if (run.shout.startsWith("cheer") && tryNumber === 1) throw new Error("lost my voice");
  return run.shout.toUpperCase();
}

// No answer, or a 5xx, means that the outcome is unknown. So the same request is made again.
async function request(path, body) {
  for (let pause = 100; ; pause = Math.min(2 * pause, 2000)) {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const options = { method: body ? "POST" : "GET", headers, body, signal: AbortSignal.timeout(10_000) };
    const answer = await fetch(url + path, options).catch(() => null);
    if (answer?.status >= 400 && answer.status < 500) throw new Error(`${path}: ${await answer.text()}`);
    const found = answer?.ok && (await answer.json().catch(() => null));
    if (found) return found;
    await sleep(pause * (0.5 + Math.random()));
  }
}

const send = (command) => request("/v1/commands", JSON.stringify({ command_id: randomUUID(), ...command }));

// Heartbeats until `done`, and stops the work when it is told to, or before the service could presume it stopped.
async function keepHold(attempt, timeout, sentAt, stop, done) {
  const leaseFrom = (time) => setTimeout(() => process.exit(1), time + 0.9 * timeout - performance.now());
  let lease = leaseFrom(sentAt);
  done.addEventListener("abort", () => clearTimeout(lease));
  while (await sleep(Math.min(timeout / 8, 1000), true, { signal: done }).catch(() => false)) {
    sentAt = performance.now();
    const { outcome, reason } = await send({ type: "heartbeat", ...attempt, ...owner });
    if (outcome === "rejected") stop.abort();
    if (!done.aborted && (outcome !== "rejected" || reason === "not_running")) {
      clearTimeout(lease);
      lease = leaseFrom(sentAt);
    }
  }
}

async function work({ task, attempt_id, dispatch, run }) {
  const claim = await send({ type: "queue", task, attempt_id, dispatch });
  if (claim.outcome === "rejected") return;
  run = claim.events?.find((event) => event.event === "AttemptQueued").run ?? run;

  const attempt = { task, attempt_id, dispatch: dispatch + 1 };
  const sentAt = performance.now();
  const start = await send({ type: "start", ...attempt, ...owner, owner_only: true });
  if (start.outcome === "rejected") return;

  const [stop, done] = [new AbortController(), new AbortController()];
  keepHold(attempt, start.heartbeat_timeout * 1000, sentAt, stop, done.signal);
  let report = { state: "success" };
  try {
    const value = await shout(run, start.live.try_number, stop.signal);
    await send({ type: "put-value", ...attempt, kind: "result", key: "result", value });
  } catch (error) {
    report = { state: "up_for_retry", error: error.message };
  }
  done.abort();

  // If the attempt was cleared or marked meanwhile, its outcome is refused, and only the stop is left to report.
  const finish = await send({ type: "finish", ...attempt, ...owner, ...report });
  if (finish.outcome === "rejected") await send({ type: "finish", ...attempt, ...owner, state: "server_terminated" });
}

for (;;) {
  const { attempts } = await request("/v1/claimable?queue=node&has=shout&only=shout&limit=1&wait=4");
  for (const offer of attempts) await work(offer);
}
