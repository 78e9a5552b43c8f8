// The cluster's nodes, its partitions, and the links between them.

import {read} from '../lib/api.js';
import {h, name, refresh} from '../lib/dom.js';
import {bytes, compact, count, duration} from '../lib/format.js';
import {poll} from '../lib/poll.js';
import {table} from '../lib/table.js';
import {badge, facts, heading, none} from '../lib/widgets.js';

const states = {up: ['good', 'Up'], silent: ['bad', 'Silent'], down: ['bad', 'Down'], left: ['', 'Left']};

const state = (tone, text) => h(`span.state.${tone}`, text);
const rate = n => (n === 0 ? none('0') : compact(n));
const reported = cell => node => (node.Report ? cell(node.Report) : none());

function identity(node) {
  const standing = node.Standing !== 'active' && badge(node.Standing, node.Standing === 'lost' ? 'bad' : '');
  return [h('strong', name(node.Name)), node.Self && badge('this node'), standing, h('div.detail', node.Addresses.Control)];
}

function health(node) {
  const figures = node.Report?.Figures;
  return [state(...states[node.Status]), figures && h('div.detail', `for ${duration((Date.parse(figures.Time) - Date.parse(figures.Started)) / 1000)}`)];
}

const clientAddresses = ({Addresses: {MQTT, AMQP}}) => [MQTT && h('div.detail', `MQTT ${MQTT}`), AMQP && h('div.detail', `AMQP ${AMQP}`)];

const nodeColumns = [
  {label: 'Node', cell: identity},
  {label: 'Status', style: 'short', cell: health},
  {label: 'Lease', style: 'narrow', cell: reported(r => [r.Lease ? 'Held' : badge('none', 'bad'), h('div.detail', r.Role)])},
  {label: 'Clients', style: 'number.wide-only', cell: reported(r => count(r.Figures.Clients))},
  {label: 'In/s', style: 'number.wide-only', cell: reported(r => rate(r.PublishRate))},
  {label: 'Out/s', style: 'number.wide-only', cell: reported(r => rate(r.DeliverRate))},
  {label: 'Backlog', style: 'number.wide-only', cell: reported(r => count(r.Figures.Backlog))},
  {label: 'Memory', style: 'number.roomy-only', cell: reported(r => `${Math.round((100 * r.Figures.MemoryBytes) / r.Figures.MemoryLimit)}%`)},
  {label: 'Listeners', style: 'long.roomy-only', cell: clientAddresses},
  {label: 'Version', style: 'short.roomy-only', cell: reported(r => r.Version)},
];

const partitionStates = {healthy: ['good', 'Healthy'], moving: ['', 'Moving'], degraded: ['warn', 'Degraded'], unavailable: ['bad', 'Unavailable']};

function replicaNote(p, r) {
  if (r.TotalBytes) return [`copying, ${Math.floor((100 * (r.CopiedBytes ?? 0)) / r.TotalBytes)}% of ${bytes(r.TotalBytes)}`];
  if (!r.Wanted) return ['leaving'];
  if (r.Role === 'planned') return ['planned'];
  if (r.Role === 'learner' && (r.Answers || p.State === 'moving')) return ['catching up'];
  return !r.Answers && ['silent', 'bad'];
}

const replicas = p => p.Replicas.map((r, i) => {
  const note = p.State !== 'unavailable' && replicaNote(p, r);
  return [i > 0 && ', ', name(r.Node), note && badge(...note)];
});

const partitionColumns = [
  {label: 'Partition', style: 'narrow', cell: p => String(p.Number)},
  {label: 'State', style: 'short', cell: p => state(...partitionStates[p.State])},
  {label: 'Leader', style: 'short.wide-only', cell: p => (p.Leader ? name(p.Leader) : none())},
  {label: 'Replicas', cell: replicas},
];

const linkColumns = [
  {label: 'From and to', cell: l => [name(l.from.Name), ' → ', name(l.Peer)]},
  {label: 'State', style: 'short', cell: l => (l.Connected ? state('good', 'Connected') : state('bad', 'Connecting'))},
  {label: 'Sent/s', style: 'number', cell: l => rate(l.Sent.Rate)},
  {label: 'Messages', style: 'number.short.wide-only', cell: l => count(l.Sent.Messages)},
  {label: 'Bytes', style: 'number.roomy-only', cell: l => bytes(l.Sent.Bytes)},
  {label: 'On the wire', style: 'number.short.wide-only', cell: l => bytes(l.Sent.WireBytes)},
  {label: 'Buffered', style: 'number.wide-only', cell: l => bytes(l.Buffered)},
  {label: 'Reconnects', style: 'number.short.roomy-only', cell: l => count(l.Reconnects)},
];

const linksOf = ({Nodes}) => Nodes.flatMap(from => (from.Report?.Links ?? []).map(link => ({...link, from})));
const reportsOf = ({Nodes}) => Nodes.map(node => node.Report).filter(Boolean);
const total = (cluster, value) => reportsOf(cluster).reduce((sum, report) => sum + value(report), 0);
const outOf = (n, all) => [h(`span.${n < all ? 'late' : ''}`, count(n)), h('small', ` of ${count(all)}`)];

function leader({Nodes}) {
  const found = Nodes.find(node => node.Report?.Role === 'leader');
  return found ? name(found.Name) : h('span.late', 'None');
}

const totals = {
  'Nodes up': c => outOf(reportsOf(c).length, c.Nodes.length),
  Leases: c => outOf(total(c, r => r.Lease), c.Nodes.length),
  Leader: leader,
  Clients: c => count(total(c, r => r.Figures.Clients)),
  'Published a second': c => compact(total(c, r => r.PublishRate)),
  'Crossing a second': c => compact(linksOf(c).reduce((sum, link) => sum + link.Sent.Rate, 0)),
};

function render(_, signal) {
  const tiles = facts('tiles', totals);
  const nodes = table({label: 'nodes', columns: nodeColumns, key: node => node.ID});
  const partitions = table({label: 'partitions', columns: partitionColumns, key: p => p.Number});
  const links = table({label: 'links', columns: linkColumns, key: l => `${l.from.ID} ${l.PeerID}`});
  const section = (title, rows) => h('section.card.flush', h('div.toolbar', h('h2', title), h('span.wide-only', rows.held)), rows.element);
  const [title, troubles, note] = [h('span', 'Cluster'), h('div.stack.warnings'), h('div.empty', {role: 'status'}, 'Loading…')];
  const content = h('div.stack', {hidden: true}, tiles.element, section('Nodes', nodes), troubles, section('Partitions', partitions), section('Links', links));

  function show(cluster) {
    content.hidden = !cluster.Enabled;
    content.classList.remove('stale');
    refresh(note, !cluster.Enabled && 'This broker runs alone. Start it with --cluster to make it a node of a cluster.');
    if (!cluster.Enabled) return;
    refresh(title, 'Cluster ', name(cluster.Name));
    tiles.show(cluster);
    nodes.show(cluster.Nodes);
    partitions.show(cluster.Partitions ?? [], 'This node does not know the plan yet.');
    links.show(linksOf(cluster), 'No other node is up.');
    refresh(troubles, cluster.Nodes.flatMap(node => (node.Error ? [node.Error] : (node.Report?.Warnings ?? []))
      .map(text => h('div.notice.warn', h('strong', name(node.Name), ': '), text))));
  }

  function fail(error) {
    content.classList.add('stale');
    refresh(note, error.message);
  }

  poll({every: 2000, signal, show, fail, load: dropped => read('api/v1/cluster', {}, dropped)});
  return [heading(title), content, note];
}

export default {path: 'cluster', title: 'Cluster', render};
