// Policies, in the order in which they are tried, and administrative subscriptions.

import {change, parseInOrder, read} from '../lib/api.js';
import {ask, subject} from '../lib/dialog.js';
import {h, name, replace} from '../lib/dom.js';
import {listing} from '../lib/listing.js';
import {badge, heading, none} from '../lib/widgets.js';

const types = {
  TopicPolicy: 'Topic policy',
  SubscriptionPolicy: 'Subscription policy',
  AdminSubscription: 'Administrative MQTT group',
  DurableNamespaceAdminSub: 'Administrative durable',
  NonpersistentAdminSub: 'Administrative non-durable',
  NamedDurableAdminSub: 'Administrative named durable',
};

const criteria = ['ClientID', 'UserID', 'GroupID', 'CommonNames', 'ClientAddress', 'Protocol'];
const targets = ['Topic', 'Subscription', 'TopicFilter'];
// Any other field is listed as an option, so that a new one shows without a change here.
const placed = [...criteria, ...targets, 'ActionList', 'Source', 'Description'];

const isPolicy = object => object.type.endsWith('Policy');

function pairs({fields}, wanted) {
  const found = [...fields].filter(([key]) => wanted(key));
  return found.length === 0 ? none() : found.map(([key, value]) => h('div', h('span.muted', `${key} `), name(String(value), Infinity)));
}

function identity(object) {
  const description = object.fields.get('Description');
  return [
    h('strong', name(object.name, Infinity)),
    h('div.detail', types[object.type], badge(object.fields.get('Source'))),
    description && h('div.detail', name(description, Infinity)),
  ];
}

const columns = [
  {label: 'Name', style: 'wrap', cell: identity},
  {label: 'For', style: 'wrap', cell: object => pairs(object, key => criteria.includes(key))},
  {label: 'Grants', style: 'wrap.medium', cell: ({fields}) => fields.get('ActionList')?.split(',').map(action => badge(action.trim(), 'good')) ?? none()},
  {label: 'On', style: 'wrap', cell: object => pairs(object, key => targets.includes(key))},
  {label: 'Options', style: 'wrap', cell: object => pairs(object, key => !placed.includes(key))},
];

function remove(object) {
  const [consent, question] = isPolicy(object)
    ? ['AllowEveryone', 'If this is the last policy, let every client do anything']
    : ['DiscardSharers', 'End it, backlog included, even if offline clients share it'];
  const box = h('input', {type: 'checkbox'});
  return ask({
    title: isPolicy(object) ? 'Delete this policy?' : 'Delete this administrative subscription?',
    body: [
      subject({Name: name(object.name, Infinity), Type: types[object.type]}),
      h('p', isPolicy(object) ? 'Clients lose what it grants at once.' : 'With no other sharer it ends, and its backlog is dropped for good.'),
      h('label', box, ` ${question}`),
    ],
    verb: 'Delete',
    act: () => change('DELETE', `ima/v1/configuration/${object.type}/${encodeURIComponent(object.name)}`, {[consent]: box.checked}),
  });
}

const reloadFile = () => ask({
  title: 'Reload the configuration?',
  body: h('p', 'The broker reads its file, certificates and users again. An invalid file changes nothing.'),
  verb: 'Reload',
  tone: 'primary',
  act: () => change('POST', 'api/v1/reload'),
});

async function readObjects(signal) {
  const byType = await read('ima/v1/configuration', {}, signal, parseInOrder);
  return Object.keys(types).flatMap(type => [...(byType.get(type) ?? [])].map(([key, fields]) => ({type, name: key, fields})));
}

function render(params, signal) {
  const rule = h('p.muted', 'Loading…');
  const list = listing(params, signal, {
    label: 'policies',
    hint: 'Search any field',
    empty: 'There are no policies or administrative subscriptions. Add them in the configuration file or through the admin API.',
    kinds: {'': 'All types', ...types},
    defaults: {},
    columns,
    key: object => `${object.type}/${object.name}`,
    actions: object => (object.fields.get('Source') === 'file' ? [] : [{label: 'Delete', act: remove}]),
    async load({Search = '', Only, Offset, Limit}, dropped) {
      const objects = await readObjects(dropped);
      replace(rule, objects.some(isPolicy)
        ? 'Only what a policy grants is allowed. They are tried in this order.'
        : 'With no policy, every client that can connect may do anything.');
      const holds = text => String(text).toLowerCase().includes(Search.trim().toLowerCase());
      const found = objects.filter(object => (!Only || object.type === Only) && [object.name, ...object.fields.values()].some(holds));
      return {total: found.length, rows: found.slice(Offset, Offset + Limit)};
    },
  });
  list.element.classList.add('policies');
  return [heading('Policies', h('button', {onclick: async () => (await reloadFile()) && list.reload()}, 'Reload configuration')), rule, list.element];
}

export default {path: 'policies', title: 'Policies', render};
