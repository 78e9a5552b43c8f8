// The broker at a glance: warnings, totals, charts and the largest backlogs.

import {read} from '../lib/api.js';
import {broker, onBroker} from '../lib/broker.js';
import {binaryCeiling, chart} from '../lib/chart.js';
import {h, refresh} from '../lib/dom.js';
import {bytes, compact, count} from '../lib/format.js';
import {poll} from '../lib/poll.js';
import {linkTo} from '../lib/route.js';
import {table} from '../lib/table.js';
import {badge, facts} from '../lib/widgets.js';
import {columns, growthMeter} from './subscription/describe.js';

const rate = (label, tone) => ({label, tone, value: sample => sample.rates?.[label]});
const gauge = (label, tone, key) => ({label, tone, value: sample => sample[key]});

const charts = [
  {
    title: 'Messages a second', format: compact,
    series: [rate('Published', 'blue'), rate('Delivered', 'green'), rate('Dropped', 'red'), rate('Refused', 'violet')],
  },
  {title: 'Backlog', format: count, formatAxis: compact, series: [gauge('Messages', 'amber', 'Backlog')]},
  {
    title: 'Memory', format: bytes, top: binaryCeiling,
    series: [gauge('In all', 'violet', 'MemoryBytes'), gauge('Messages', 'amber', 'MessageBytes'), gauge('State', 'green', 'StateBytes')],
  },
];

const totals = {
  Clients: f => count(f.Clients),
  Subscriptions: f => count(f.Subscriptions),
  Retained: f => count(f.Retained),
  'Paused publishers': f => h(`span.${f.PausedPublishers > 0 ? 'late' : ''}`, count(f.PausedPublishers)),
  Memory: f => [`${Math.round((100 * f.MemoryBytes) / f.MemoryLimit)}%`, h('small', ` of ${bytes(f.MemoryLimit)}`)],
  Store: f => [bytes(f.StoreBytes), f.StoreFull && badge('full', 'bad')],
};

function largestBacklogs(signal) {
  const measure = growthMeter();
  const rows = table({label: 'largest backlogs', columns, key: s => s.ID});
  poll({
    every: 2000, signal,
    load: dropped => read('api/v1/subscriptions', {Only: 'backlogged', Sort: 'Backlog', Order: 'desc', Limit: 8}, dropped),
    show: page => rows.show(measure(page.Subscriptions), 'No subscription has a backlog.'),
    fail: error => rows.fail(error),
  });
  const oldestFirst = linkTo('subscriptions', {Only: 'backlogged', Sort: 'OldestSeconds'});
  const element = h('section.card.flush',
    h('div.toolbar', h('h2', 'Largest backlogs'), h('span.wide-only', rows.held), h('a.push', {href: oldestFirst}, 'All, oldest first')),
    rows.element);
  return {element, inUse: rows.inUse};
}

function render(_, signal) {
  const warnings = h('div.stack.warnings');
  const tiles = facts('tiles', totals);
  const drawn = charts.map(chart);
  const backlogs = largestBacklogs(signal);
  onBroker(() => {
    if (!broker.figures) return;
    // A new warning pushes the rows down.
    if (!backlogs.inUse()) refresh(warnings, broker.server.Warnings.map(text => h('div.notice.warn', h('strong', 'Warning: '), text)));
    tiles.show(broker.figures);
    for (const one of drawn) one.show(broker.samples);
  }, signal);
  return [h('h1.unshown', 'Overview'), warnings, tiles.element, h('div.columns', drawn.map(one => one.element)), backlogs.element];
}

export default {path: '', title: 'Overview', render};
