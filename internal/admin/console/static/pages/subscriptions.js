// Every subscription, the largest backlog first.

import {read} from '../lib/api.js';
import {listing} from '../lib/listing.js';
import {heading} from '../lib/widgets.js';
import {purge, remove} from './subscription/actions.js';
import {columns, growthMeter} from './subscription/describe.js';

function render(params, signal) {
  const measure = growthMeter();
  const list = listing(params, signal, {
    label: 'subscriptions',
    hint: 'Search name, owner or filter',
    empty: 'There are no subscriptions yet. One appears here as soon as a client subscribes.',
    kinds: {'': 'All kinds', backlogged: 'With a backlog', durable: 'Durable', 'non-durable': 'Not durable', shared: 'Shared', administrative: 'Administrative'},
    exact: 'Owner',
    defaults: {Sort: 'Backlog', Order: 'desc'},
    columns,
    key: s => s.ID,
    actions: () => [{label: 'Purge', act: purge}, {label: 'Delete', act: remove}],
    async load(query, dropped) {
      const {Total, Subscriptions, Missing} = await read('api/v1/subscriptions', query, dropped);
      return {total: Total, rows: measure(Subscriptions), missing: Missing};
    },
  });
  list.element.classList.add('subscriptions');
  return [heading('Subscriptions'), list.element];
}

export default {path: 'subscriptions', title: 'Subscriptions', render};
