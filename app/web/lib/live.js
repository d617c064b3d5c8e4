// Keeps a result in step with controls that change faster than the service answers.

const PATIENCE_MS = 400;

/**
 * Give a function that runs `work(signal)`, one run at a time, so that an old reply can never overwrite a newer one.
 * Calls made during a run become one more run. A run that is both outdated and slow is aborted.
 * `result` is marked busy meanwhile, and stale when the last run failed.
 */
export function live(work, { result, notices, signal }) {
  let run, isOutdated;

  return async function refresh() {
    isOutdated = true;
    if (run) {
      const outdated = run;
      return void setTimeout(() => outdated.abort(), PATIENCE_MS);
    }
    result.ariaBusy = true;
    while (isOutdated && !signal.aborted) {
      isOutdated = false;
      run = new AbortController();
      try {
        notices.warn(await work(AbortSignal.any([signal, run.signal])));
        result.classList.remove("stale");
      } catch (error) {
        if (isOutdated) continue;
        notices.fail(error);
        result.classList.add("stale");
      }
    }
    run = null;
    result.ariaBusy = false;
  };
}
