// Whether the service is answering the view's requests. Only an answer counts as connected.

const SLOW_MS = 3000;
// Longer than any view's pause between loads.
const SLEEP_MS = 90_000;
const WAKING_MS = 500;
let askedAt = null;
// By the wall clock, since performance.now() stands still while the computer sleeps.
let answeredAt = null;
let failure = null;

export const connection = {
  // A request that replaces another goes on with its wait.
  asking: () => (askedAt ??= performance.now()),
  answered: () => ([askedAt, answeredAt, failure] = [null, Date.now(), null]),
  failed: (error) => (failure = error.message),

  // What keeps the view from being current, if anything.
  get trouble() {
    if (failure || askedAt == null) return failure;
    const waited = performance.now() - askedAt;
    const slept = answeredAt != null && Date.now() - answeredAt > SLEEP_MS;
    if (slept && waited > WAKING_MS) return "this tab was asleep, and the service has not answered since";
    return waited > SLOW_MS ? "the service is not answering" : null;
  },

  // A hidden tab asks nothing, so it comes back with old data and no trouble.
  heardWithin: (ms) => answeredAt != null && Date.now() - answeredAt < ms + SLOW_MS,
};
