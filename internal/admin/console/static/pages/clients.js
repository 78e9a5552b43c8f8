// Connected clients and offline MQTT sessions.

import {change, read} from '../lib/api.js';
import {ask, subject} from '../lib/dialog.js';
import {h, name} from '../lib/dom.js';
import {count, moment} from '../lib/format.js';
import {listing} from '../lib/listing.js';
import {linkTo} from '../lib/route.js';
import {badge, heading, none, onNode} from '../lib/widgets.js';

const optional = text => (text ? name(text) : none());

const about = c => subject({'Client ID': name(c.ClientID, Infinity), User: optional(c.User), Address: optional(c.Address)});

const disconnect = c => ask({
  title: 'Disconnect this client?',
  body: [about(c), h('p', 'Its durable subscriptions stay. It may connect again at once.')],
  verb: 'Disconnect',
  act: () => change('DELETE', 'api/v1/connection', {ClientID: c.ClientID}),
});

const deleteSession = c => ask({
  title: 'Delete this session?',
  body: [about(c), h('p', 'Its own subscriptions and their backlogs are dropped for good. So is a group of which it is the last sharer.')],
  verb: 'Delete',
  act: () => change('DELETE', 'api/v1/session', {ClientID: c.ClientID}),
});

function identity(c) {
  return [
    h('strong', name(c.ClientID)),
    h('div.detail', h(`span.state.${c.Connected ? 'good' : ''}`, c.Connected ? 'Connected' : 'Offline'), c.Persistent && badge('persistent'), onNode(c)),
  ];
}

function subscriptions(c) {
  if (c.Subscriptions === 0) return none('0');
  return h('a', {href: linkTo('subscriptions', {Owner: c.ClientID}), title: 'List those that it owns. A group has an owner of its own.'}, count(c.Subscriptions));
}

const columns = [
  {label: 'Client ID', sort: 'ClientID', cell: identity},
  {label: 'User', sort: 'User', style: 'medium.wide-only', cell: c => optional(c.User)},
  {label: 'Protocol', sort: 'Protocol', style: 'short.wide-only', cell: c => c.Protocol},
  {label: 'Address', sort: 'Address', style: 'long.roomy-only', cell: c => optional(c.Address)},
  {label: 'Since', sort: 'Since', style: 'long.roomy-only', cell: c => (c.Since ? moment(c.Since) : none())},
  {label: 'Subscriptions', sort: 'Subscriptions', style: 'number.short.wide-only', cell: subscriptions},
];

function render(params, signal) {
  const list = listing(params, signal, {
    label: 'clients',
    hint: 'Search client ID, user or address',
    empty: 'No client is connected, and no session is kept.',
    kinds: {'': 'All clients', connected: 'Connected', offline: 'Offline'},
    exact: 'ClientID',
    defaults: {Sort: 'ClientID', Order: 'asc'},
    columns,
    // AMQP connections need not have IDs of their own.
    key: c => JSON.stringify([c.ClientID, c.Protocol, c.Address, c.Node]),
    actions: c => [c.Connected ? {label: 'Disconnect', act: disconnect} : {label: 'Delete session', act: deleteSession}],
    async load(query, dropped) {
      const {Total, Clients, Missing} = await read('api/v1/clients', query, dropped);
      return {total: Total, rows: Clients, missing: Missing};
    },
  });
  return [heading('Clients'), list.element];
}

export default {path: 'clients', title: 'Clients', render};
