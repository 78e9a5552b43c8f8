// A line chart of the last minutes. Pointing at it shows that moment's values in the legend.

import {h, refresh, replace, svg} from './dom.js';
import {duration} from './format.js';

const minute = 60_000;
const spanStep = 10_000;
// The drawing's own units. It is stretched to fit, so the labels are HTML.
const [width, height] = [1000, 100];

// ceiling is a round number, at least max, whose half is round too.
function ceiling(max) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(max, 2)));
  return unit * [1, 2, 3, 4, 6, 8, 10].find(step => step * unit >= Math.max(max, 2));
}

export const binaryCeiling = max => 2 ** Math.ceil(Math.log2(Math.max(max, 1024)));

// runs splits the samples that have a value wherever one does not follow on from the last.
function runs(samples, value) {
  const all = [[]];
  for (const sample of samples) {
    if (!sample.rates) all.push([]);
    if (value(sample) !== undefined) all.at(-1).push(sample);
  }
  return all.filter(run => run.length > 0);
}

// A series is {label, tone, value(sample)}. The first is shaded, and drawn on top.
export function chart({title, series, format, formatAxis = format, top = ceiling}) {
  const lines = series.map(one => ({...one, path: svg('path', {class: `line ${one.tone}`}), reading: h('strong', '–')}));
  const area = svg('path', {class: `area ${series[0].tone}`});
  const cursor = svg('path', {class: 'cursor'});
  const [yAxis, xAxis] = [h('div.y-axis'), h('div.x-axis')];
  const plot = svg('svg', {
    viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title} over time`,
    onpointermove: event => point(event.offsetX / plot.clientWidth),
    onpointerleave: () => point(null),
  }, svg('path', {class: 'grid', d: [0, height / 2, height].map(y => `M0 ${y}H${width}`).join('')}),
  area, lines.map(line => line.path).reverse(), cursor);
  let samples = [];
  let span = minute;
  let pointer = null; // from 0 at the left to 1 at the right

  const x = sample => width * (1 - (samples.at(-1).at - sample.at) / span);

  function point(at) {
    pointer = at;
    if (samples.length === 0) return;
    const sample = (at !== null && samples.find(candidate => x(candidate) >= at * width)) || samples.at(-1);
    cursor.setAttribute('d', at === null ? '' : `M${x(sample)} 0V${height}`);
    for (const {value, reading} of lines) refresh(reading, value(sample) === undefined ? '–' : format(value(sample)));
  }

  function show(latest) {
    samples = latest;
    span = Math.max(minute, Math.ceil((samples.at(-1).at - samples[0].at) / spanStep) * spanStep);
    const max = top(Math.max(...lines.flatMap(({value}) => samples.map(sample => value(sample) ?? 0))));
    for (const {value, path} of lines) {
      const trace = run => run.map(sample => `${x(sample).toFixed(1)} ${(height * (1 - value(sample) / max)).toFixed(1)}`).join('L');
      const all = runs(samples, value);
      path.setAttribute('d', all.map(run => `M${trace(run)}h0`).join(''));
      if (path === lines[0].path) area.setAttribute('d', all.map(run => `M${x(run[0])} ${height}L${trace(run)}V${height}Z`).join(''));
    }
    replace(yAxis, [max, max / 2, 0].map(value => h('span', formatAxis(value))));
    replace(xAxis, h('span', `${duration(span / 1000)} ago`), h('span', 'now'));
    point(pointer);
  }

  const legend = h('div.legend', lines.map(line => h(`div.${line.tone}`, h('span', line.label), line.reading)));
  return {element: h('section.card.chart', h('h2', title), legend, h('div.plot', yAxis, plot, xAxis)), show};
}
