// What an operator can do to a subscription. Each goes by the ID, so never to another of the same name.

import {change} from '../../lib/api.js';
import {ask, subject} from '../../lib/dialog.js';
import {h, name} from '../../lib/dom.js';
import {plural} from '../../lib/format.js';
import {owner, pathOf} from './describe.js';

export const about = s => subject({Name: name(s.Name, Infinity), Owner: owner(s), Backlog: plural(s.Backlog, 'message')});

export const purge = s => ask({
  title: 'Purge this backlog?',
  body: [about(s), h('p', 'Its messages are dropped for good, except those in flight. The subscription stays.')],
  verb: 'Purge',
  act: () => change('DELETE', `${pathOf(s)}/messages`),
});

export const remove = s => ask({
  title: 'Delete this subscription?',
  body: [about(s), h('p', 'Its backlog is dropped for good, and it collects no more messages.')],
  verb: 'Delete',
  act: () => change('DELETE', pathOf(s)),
});
