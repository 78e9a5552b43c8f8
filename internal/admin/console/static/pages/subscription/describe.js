// How a subscription is shown, on every page.

import {h, name} from '../../lib/dom.js';
import {compact, count, duration} from '../../lib/format.js';
import {linkTo} from '../../lib/route.js';
import {badge, none, onNode} from '../../lib/widgets.js';

// A message older than this, in seconds, is pointed out.
const lateAge = 60;

const sharedOwners = new Map([
  ['__SharedM', 'MQTT group'],
  ['__Shared', 'Global shared'],
  ['__SharedND', 'Global shared'],
  ['__Named', 'Named'],
  ['__Queue', 'JMS queue'],
]);

export const pathOf = s => `api/v1/subscriptions/${encodeURIComponent(s.ID)}`;

// A link has more than the ID, which does not outlive the broker's process.
export const linkOf = ({ID, Owner, Name, Durable}) => linkTo('subscription', {Owner, Name, Durable, ID});

export const owner = s => (sharedOwners.has(s.Owner) ? h('em', sharedOwners.get(s.Owner)) : name(s.Owner));

export function traits(s) {
  const words = [s.Durable && 'durable', s.Shared && !sharedOwners.has(s.Owner) && 'shared', s.Exclusive && 'exclusive', s.Administrative && 'administrative'];
  return [words.filter(Boolean).map(trait => badge(trait)), onNode(s)];
}

export const members = s => (s.Consumers === 0 && s.Backlog > 0 ? badge('none', 'bad') : count(s.Consumers));

export const oldest = s => (s.Backlog === 0 ? none() : h(`span.${s.OldestSeconds >= lateAge ? 'late' : ''}`, duration(s.OldestSeconds)));

export function trend({growth}) {
  if (!(Math.abs(growth) >= 0.5)) return none();
  return h(`span.${growth > 0 ? 'rising' : 'falling'}`, `${growth > 0 ? '▲' : '▼'} ${compact(Math.round(Math.abs(growth)))}/s`);
}

// growthMeter returns a function that adds `growth` to subscriptions: how fast each backlog has changed, per second.
export function growthMeter() {
  const [shortest, longest] = [1000, 10_000]; // ms; averaging over several answers steadies the figure
  let past = [];
  return subscriptions => {
    const now = performance.now();
    past = past.filter(({at}, i) => now - at <= longest || i === past.length - 1);
    const measured = subscriptions.map(s => {
      const since = past.find(({at, backlogs}) => backlogs.has(s.ID) && now - at >= shortest);
      return {...s, growth: since && ((s.Backlog - since.backlogs.get(s.ID)) * 1000) / (now - since.at)};
    });
    past.push({at: now, backlogs: new Map(subscriptions.map(s => [s.ID, s.Backlog]))});
    return measured;
  };
}

function backlog(s, all) {
  if (s.Backlog === 0) return none('0');
  const bar = h('span');
  bar.style.width = `${Math.ceil((100 * s.Backlog) / Math.max(...all.map(other => other.Backlog)))}%`;
  return [h('strong', count(s.Backlog)), h('div.bar', bar)];
}

const tally = n => (n === 0 ? none('0') : count(n));

export const columns = [
  {label: 'Subscription', sort: 'Name', cell: s => [h('a', {href: linkOf(s)}, name(s.Name)), h('div.detail', owner(s), traits(s))]},
  {label: 'Filter', sort: 'Filter', style: 'filter.roomy-only', cell: s => name(s.Filter)},
  {label: 'Members', sort: 'Consumers', style: 'number', cell: members},
  {label: 'Backlog', sort: 'Backlog', style: 'number.backlog', cell: backlog},
  {label: 'Trend', style: 'number.wide-only', cell: trend},
  {label: 'Oldest', sort: 'OldestSeconds', style: 'number.age', cell: oldest},
  {label: 'In flight', sort: 'InFlight', style: 'number.roomy-only', cell: s => tally(s.InFlight)},
  {label: 'Dropped', sort: 'Dropped', style: 'number.wide-only', cell: s => tally(s.Dropped)},
];
