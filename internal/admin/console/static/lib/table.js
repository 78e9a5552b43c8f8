// A table that follows live data without moving under the user's hand.

import {h, hasSelection, refresh, replace} from './dom.js';

// A column is {label, cell(row, all), style, sort}. `style` is its classes, and `sort` the API's name for its order.
// An action is {label, act(row)}; actions(row) lists those that a row offers, and act resolves to whether it changed anything.
export function table({label, columns, key, actions, onSort, onChange}) {
  const heads = columns.map(column => h(`th.${column.style ?? ''}`, {scope: 'col'},
    onSort && column.sort ? h('button', {onclick: () => onSort(column)}, column.label) : column.label));
  const body = h('tbody');
  const message = h('div.empty', 'Loading…');
  const element = h('div.table', {tabindex: -1},
    h('table', {'aria-label': label}, h('thead', h('tr', heads, actions && h('th.actions', {scope: 'col', 'aria-label': 'Actions'}))), body),
    message);
  const held = h('span.muted', {hidden: true}, 'Rows stay in place while you use them');
  let lines = new Map(); // by key, in the order shown: {tr, row}

  const inUse = () => body.matches(':hover, :active, :has(:focus-visible)') || hasSelection(body) || Boolean(document.querySelector('dialog'));

  function newLine() {
    return {tr: h('tr', columns.map(column => h(`td.${column.style ?? ''}`)), actions && h('td.actions'))};
  }

  function button(line, action) {
    // The button outlives the row that it was drawn for, so it looks the row up when it is pressed.
    const onclick = async () => (await action.act(line.row)) && onChange();
    return h('button.small', {onclick}, action.label);
  }

  function draw(line, row, all, put) {
    line.row = row;
    columns.forEach((column, i) => put(line.tr.cells[i], column.cell(row, all)));
    if (actions) put(line.tr.lastChild, actions(row).map(action => button(line, action)));
  }

  function arrange(keys) {
    lines = new Map(keys.map(k => [k, lines.get(k) ?? newLine()]));
    body.replaceChildren(...[...lines.values()].map(line => line.tr));
  }

  // show draws rows, or `empty` if there are none. While the user is at the table the rows keep their
  // places, and those that have left are dimmed, unless the user's own request brought the change.
  function show(rows, empty, requested) {
    const byKey = new Map(rows.map(row => [key(row), row]));
    const [keys, shown] = [[...byKey.keys()], [...lines.keys()]];
    const moved = keys.length !== shown.length || keys.some((k, i) => k !== shown[i]);
    const focused = body.querySelector(':focus');
    held.hidden = !moved || requested || lines.size === 0 || !inUse();
    if (moved && held.hidden) arrange(keys);
    for (const [k, line] of lines) {
      line.tr.classList.toggle('left', !byKey.has(k));
      if (byKey.has(k)) draw(line, byKey.get(k), rows, requested ? replace : refresh);
    }
    if (focused) (focused.isConnected ? focused : element).focus({preventScroll: true});
    replace(message, lines.size === 0 && empty);
    element.classList.remove('stale');
  }

  // fail keeps rows that are merely old, and drops those that answer another question.
  function fail(error, requested) {
    if (requested) arrange([]);
    element.classList.add('stale');
    replace(message, error.message);
  }

  function showSort(sort, order) {
    columns.forEach((column, i) => heads[i].setAttribute('aria-sort', column.sort === sort ? `${order}ending` : 'none'));
  }

  return {element, held, inUse, show, fail, showSort};
}
