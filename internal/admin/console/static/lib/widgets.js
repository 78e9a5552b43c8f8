// Small parts that several pages use.

import {h, name, refresh} from './dom.js';

export const badge = (text, tone = '') => h(`span.badge.${tone}`, text);

export const none = (text = '–') => h('span.muted', text);

// onNode says where in a cluster a client or subscription is.
export const onNode = ({Node, Spans}) => (Spans ? badge('all nodes') : Node && badge(['on ', name(Node, 40)]));

// gaps warns that an answer lacks some nodes' share.
export const gaps = missing => missing && h('div.notice.warn', h('strong', 'Incomplete: '), 'no answer from ', missing.map((node, i) => [i > 0 && ', ', name(node)]), '.');

export const heading = (title, ...controls) => h('div.heading', h('h1', title), h('div.controls', controls));

export const card = (title, body, ...controls) => h('section.card', h('div.heading', h('h2', title), h('div.controls', controls)), body);

export function select(attributes, labels, chosen) {
  return h('select', attributes, Object.entries(labels).map(([value, label]) => h('option', {value, selected: value === chosen}, label)));
}

// facts lists labelled values. Each of fields maps the data to a value, and has a cell of its own to refresh.
export function facts(style, fields) {
  const rows = Object.entries(fields).map(([label, value]) => ({label, value, cell: h('dd', none())}));
  return {
    element: h(`dl.${style}`, rows.map(row => h('div', h('dt', row.label), row.cell))),
    show: data => rows.forEach(row => refresh(row.cell, row.value(data))),
  };
}
