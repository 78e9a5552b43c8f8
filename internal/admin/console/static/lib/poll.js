// Repeats a request while the tab is visible.

import {ApiError} from './api.js';

// A slow broker is asked less often: the wait grows to this many times what its last answer took.
const restFactor = 10;
const longestRest = 4000;

// poll calls load(signal), and then show(result) or fail(error), every `every` ms until `signal` aborts.
// It returns a function that starts again at once, and drops any answer that is on its way.
export function poll({load, show, fail, every, patience = 30_000, signal}) {
  let timer, attempt;

  function stop() {
    clearTimeout(timer);
    attempt?.abort();
  }

  async function run() {
    stop();
    if (document.hidden || signal?.aborted) return;
    const {signal: dropped} = (attempt = new AbortController());
    const started = performance.now();
    try {
      const result = await load(AbortSignal.any([dropped, AbortSignal.timeout(patience)]));
      if (!dropped.aborted) show(result);
    } catch (error) {
      if (dropped.aborted) return;
      if (!(error instanceof ApiError)) reportError(error);
      fail(error);
      // Each further request would open the browser's login prompt again.
      if (error.status === 401) return;
    }
    const rest = Math.min(restFactor * (performance.now() - started), longestRest);
    if (!dropped.aborted) timer = setTimeout(run, Math.max(every, rest));
  }

  document.addEventListener('visibilitychange', run, {signal});
  signal?.addEventListener('abort', stop);
  run();
  return run;
}
