// Whether the service is answering the view's requests. Only an answer counts as connected.

const SLOW_MS = 3000;
let askedAt = null;
let answeredAt = -Infinity;
let failure = null;

export const connection = {
  // A request that replaces another goes on with its wait.
  asking: () => (askedAt ??= performance.now()),
  answered: () => ([askedAt, answeredAt, failure] = [null, performance.now(), null]),
  failed: (error) => (failure = error.message),

  // What keeps the view from being current, if anything.
  get trouble() {
    return failure ?? (askedAt != null && performance.now() - askedAt > SLOW_MS ? "the service is not answering" : null);
  },

  // A hidden tab asks nothing, so it comes back with old data and no trouble.
  heardWithin: (ms) => performance.now() - answeredAt < ms + SLOW_MS,
};
