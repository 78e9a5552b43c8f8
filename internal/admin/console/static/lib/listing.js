// A table with search, filters, sorting and pages, all of which the address remembers.

import {h, name, replace} from './dom.js';
import {count} from './format.js';
import {poll} from './poll.js';
import {currentRoute, linkTo, remember} from './route.js';
import {table} from './table.js';
import {gaps, select} from './widgets.js';

const pageSize = 50;
const typingPause = 200;

// readState takes from the address only what makes sense, since people edit links.
function readState(params, {columns, kinds, exact, defaults}) {
  const allowed = {Only: Object.keys(kinds), Sort: columns.map(column => column.sort), Order: ['asc', 'desc']};
  const state = {...defaults, Search: params.Search, Page: /^[1-9]\d{0,6}$/.test(params.Page) ? Number(params.Page) : 1};
  for (const [key, values] of Object.entries(allowed)) if (params[key] && values.includes(params[key])) state[key] = params[key];
  if (exact) state[exact] = params[exact];
  return state;
}

// Besides a table's options, listing takes:
//   load(query, signal)  resolves to {total, rows, missing}; the query is in the API's terms
//   kinds                labels for the values of Only
//   exact                a parameter by which other pages link here
//   defaults             Sort, Order and Only at first
//   hint, empty          what Search looks at, and what to say if there is nothing at all
// It returns the element, and a function that loads it again.
export function listing(params, signal, options) {
  const {label, load, kinds, exact, defaults, hint, empty} = options;
  const state = readState(params, options);
  let requested = true; // the next answer is to something that the user did
  let lastPage = 1;
  let typing;

  const rows = table({...options, onSort, onChange: () => go({})});
  const search = h('input', {type: 'search', placeholder: hint, 'aria-label': `Search ${label}`, spellcheck: 'false', oninput});
  const incomplete = h('span');
  const range = h('span.range');
  const turners = [['First', () => 1], ['Previous', () => state.Page - 1], ['Next', () => state.Page + 1], ['Last', () => lastPage]]
    .map(([text, page]) => ({page, button: h('button.small', {onclick: () => canTurn(page()) && go({Page: page()})}, text)}));
  const canTurn = page => page >= 1 && page <= lastPage && page !== state.Page;

  function oninput() {
    clearTimeout(typing);
    typing = setTimeout(() => go({Search: search.value || undefined, Page: 1}), typingPause);
  }

  function onSort({sort, style}) {
    const descending = sort === state.Sort ? state.Order === 'asc' : style?.includes('number');
    go({Sort: sort, Order: descending ? 'desc' : 'asc', Page: 1});
  }

  function go(changes) {
    if (signal.aborted) return;
    Object.assign(state, changes);
    remember(Object.fromEntries(Object.entries(state).filter(([key, value]) => value !== {...defaults, Page: 1}[key])));
    requested = true;
    reload();
  }

  function show({total, rows: page, missing}) {
    lastPage = Math.max(1, Math.ceil(total / pageSize));
    if (state.Page > lastPage && (requested || !rows.inUse())) return go({Page: lastPage});
    const narrowed = state.Search || state.Only !== defaults.Only || state[exact] !== undefined;
    const offset = (state.Page - 1) * pageSize;
    rows.show(page, narrowed ? `No ${label} match.` : empty, requested);
    replace(incomplete, gaps(missing));
    if (state.Sort) rows.showSort(state.Sort, state.Order);
    replace(range, page.length > 0 && `${count(offset + 1)}–${count(offset + page.length)} of ${count(total)}`);
    for (const turner of turners) turner.button.setAttribute('aria-disabled', !canTurn(turner.page()));
    pager.hidden = lastPage === 1;
    requested = false;
  }

  const pager = h('div.controls', {hidden: true}, turners.map(turner => turner.button));
  const reload = poll({
    every: 2000, signal, show,
    load: dropped => {
      const {Page, ...query} = state;
      return load({...query, Offset: (Page - 1) * pageSize, Limit: pageSize}, dropped);
    },
    fail: error => rows.fail(error, requested),
  });

  search.value = state.Search ?? '';
  const element = h('section.card.flush',
    h('div.toolbar',
      search,
      select({'aria-label': 'Kind', onchange: event => go({Only: event.target.value || undefined, Page: 1})}, kinds, state.Only),
      state[exact] !== undefined && h('a.chip', {href: linkTo(currentRoute().path), title: 'Show all'}, `${exact}: `, name(state[exact], 40), ' ×'),
      incomplete,
      h('span.wide-only.push', rows.held)),
    rows.element,
    h('div.toolbar.foot', range, pager));
  return {element, reload: () => go({})};
}
