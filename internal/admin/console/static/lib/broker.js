// Follows the broker's totals and status, whichever page is open.

import {read} from './api.js';
import {poll} from './poll.js';

export const historySpan = 5 * 60_000;
// Samples further apart than this are not joined: the tab was hidden, or the broker away.
const longestStep = 10_000;

export const broker = {
  figures: null, // the last of samples
  samples: [], // the API's Figures, with `at` in ms and, if it follows on from the one before, `rates`
  server: null, // the API's Status.Server
  error: null, // why the last request failed
};

const changes = new EventTarget();

// onBroker calls listener now and after each change, until the signal aborts.
export function onBroker(listener, signal) {
  changes.addEventListener('change', listener, {signal});
  listener();
}

function ratesBetween(before, after) {
  const step = after.at - before?.at;
  const sameNodes = String(before?.Nodes) === String(after.Nodes);
  if (before?.Started !== after.Started || !sameNodes || step <= 0 || step > longestStep) return null;
  return Object.fromEntries(['Published', 'Delivered', 'Dropped', 'Refused'].map(key => [key, ((after[key] - before[key]) * 1000) / step]));
}

function record([figures, status]) {
  const sample = {...figures, at: Date.parse(figures.Time)};
  sample.rates = ratesBetween(broker.figures, sample);
  const samples = [...broker.samples.filter(({at}) => at < sample.at && at >= sample.at - historySpan), sample];
  announce({figures: sample, samples, server: status.Server, error: null});
}

function announce(news) {
  Object.assign(broker, news);
  changes.dispatchEvent(new Event('change'));
}

export function watchBroker() {
  poll({
    every: 1000,
    patience: 8000,
    load: signal => Promise.all([read('api/v1/figures', {}, signal), read('ima/v1/service/status/Server', {}, signal)]),
    show: record,
    fail: error => announce({error}),
  });
}
