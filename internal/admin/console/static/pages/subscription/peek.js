// The oldest messages of a backlog. They are fetched only on request, since that may read the disk.

import {read} from '../../lib/api.js';
import {h, multiline, name, replace} from '../../lib/dom.js';
import {bytes, moment} from '../../lib/format.js';
import {badge, card, select} from '../../lib/widgets.js';
import {pathOf} from './describe.js';

const hex = base64 => Array.from(atob(base64), byte => byte.charCodeAt(0).toString(16).padStart(2, '0')).join(' ');

function message(m) {
  const binary = m.Encoding === 'base64';
  return h('article.message',
    h('div.heading',
      h('strong', name(m.Topic, 1000)),
      h('span', badge(`QoS ${m.QoS}`), badge(bytes(m.Size)), binary && badge('binary, as hex'), m.Truncated && badge('only its start is shown', 'warn'))),
    h('div.properties',
      m.ContentType && h('span', 'Content type: ', name(m.ContentType)),
      m.Expires && h('span', `Expires: ${moment(m.Expires)}`),
      m.Properties.map(({Name, Value}) => h('span', name(Name), ' = ', name(Value)))),
    m.Size > 0 && multiline(binary ? hex(m.Payload) : m.Payload));
}

// peekCard shows messages of the subscription that current() returns.
export function peekCard(current, signal) {
  const list = h('div');
  const limit = select({'aria-label': 'How many messages'}, {10: 'Oldest 10', 100: 'Oldest 100'});
  const say = text => replace(list, h('div.empty', text));
  const reset = () => say('Peek shows the oldest messages without consuming them.');

  async function peek() {
    say('Loading…');
    try {
      const {Messages} = await read(`${pathOf(current())}/messages`, {Limit: limit.value}, signal);
      if (Messages.length > 0) replace(list, Messages.map(message));
      else say('No message is waiting.');
    } catch (error) {
      say(error.message);
    }
  }

  reset();
  return {element: card('Messages', list, limit, h('button', {onclick: peek}, 'Peek')), reset};
}
