// One subscription: its figures, options, members, drops and messages.

import {read} from '../lib/api.js';
import {h, name, refresh, replace} from '../lib/dom.js';
import {count, plural} from '../lib/format.js';
import {poll} from '../lib/poll.js';
import {linkTo} from '../lib/route.js';
import {card, facts, gaps, heading, none} from '../lib/widgets.js';
import {purge, remove} from './subscription/actions.js';
import {growthMeter, members, oldest, owner, pathOf, traits, trend} from './subscription/describe.js';
import {editOptions, optionFacts} from './subscription/options.js';
import {peekCard} from './subscription/peek.js';

const mostMembers = 100;

async function byID(ID, signal) {
  try {
    return ID ? await read(pathOf({ID}), {}, signal) : null;
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

// A restart changes the ID, so the name is the fallback.
async function find({ID, Owner = '', Name = '', Durable}, signal) {
  const found = await byID(ID, signal);
  if (found) return found;
  const Only = {true: 'durable', false: 'non-durable'}[Durable];
  const {Subscriptions} = await read('api/v1/subscriptions', {Owner, Name, Only, Limit: 1}, signal);
  return byID(Subscriptions[0]?.ID, signal);
}

function memberList({Members}) {
  if (Members.length === 0) return h('div.empty', 'No member is connected.');
  const shown = Members.toSorted().slice(0, mostMembers);
  return h('ul.members',
    shown.map(ClientID => h('li', h('a', {href: linkTo('clients', {ClientID})}, name(ClientID)))),
    Members.length > shown.length && h('li.muted', `and ${count(Members.length - shown.length)} more`));
}

function dropList({Drops}) {
  const reasons = Object.entries(Drops).filter(([, n]) => n > 0);
  if (reasons.length === 0) return h('div.empty', 'None since the broker started.');
  return h('dl.facts', reasons.map(([reason, n]) => h('div', h('dt', reason), h('dd', count(n)))));
}

function partList({Parts}) {
  return h('dl.facts', Parts.map(part => h('div', h('dt', name(part.Node)), h('dd', `${plural(part.Consumers, 'member')}, backlog ${count(part.Backlog)}`))));
}

function render(params, signal) {
  let current;
  const measure = growthMeter();
  const figures = facts('tiles', {
    Backlog: s => count(s.Backlog),
    Trend: trend,
    Oldest: oldest,
    Members: members,
    'In flight': s => count(s.InFlight),
    Published: s => count(s.Published),
  });
  const identity = facts('facts', {
    Owner: owner,
    Kind: s => [traits(s), !s.Durable && none('not durable')],
    Filter: s => name(s.Filter, Infinity),
    Selector: s => (s.Selector ? name(s.Selector, Infinity) : none()),
    Policy: s => (s.Policy ? name(s.Policy) : none()),
    'Highest backlog': s => count(s.BacklogHigh),
    'Publishes refused': s => count(s.Rejected),
  });
  const options = facts('facts', optionFacts);
  const messages = peekCard(() => current, signal);
  const [title, memberArea, dropArea] = [h('span', name(params.Name ?? '')), h('div'), h('div')];
  const [incomplete, partArea] = [h('div.warnings'), h('div')];
  const parts = card('Nodes', partArea);
  const status = h('div.empty', {role: 'status'}, 'Loading…');

  const action = (label, style, act, then) => h(`button.${style}`, {onclick: async () => (await act(current)) && !signal.aborted && then()}, label);
  const edit = action('Change', 'small', editOptions, () => reload());
  const controls = h('span.controls', {hidden: true},
    action('Purge', '', purge, () => (messages.reset(), reload())),
    action('Delete', 'danger', remove, () => location.replace(linkTo('subscriptions'))));
  const content = h('div.stack', {hidden: true},
    incomplete,
    figures.element,
    h('div.columns', card('About', identity.element), card('Options', options.element, edit),
      h('div.stack', card('Members', memberArea), parts, card('Dropped', dropArea))),
    messages.element);

  function show(found) {
    content.hidden = controls.hidden = !found;
    content.classList.remove('stale');
    replace(status, !found && 'This subscription does not exist, or has ended.');
    if (!found) return;
    [current] = measure([found]);
    edit.hidden = current.Administrative; // its options belong to its declaration
    refresh(title, name(current.Name));
    for (const part of [figures, identity, options]) part.show(current);
    refresh(memberArea, memberList(current));
    refresh(incomplete, gaps(current.Missing));
    parts.hidden = !current.Parts;
    refresh(partArea, current.Parts && partList(current));
    refresh(dropArea, dropList(current));
  }

  function fail(error) {
    content.classList.add('stale');
    replace(status, error.message);
  }

  const reload = poll({every: 2000, signal, show, fail, load: dropped => find(current ?? params, dropped)});
  return [heading(title, controls), content, status];
}

export default {path: 'subscription', under: 'subscriptions', title: 'Subscription', render};
