// A subscription's options, shown and changed.

import {change} from '../../lib/api.js';
import {ask} from '../../lib/dialog.js';
import {h} from '../../lib/dom.js';
import {count, duration} from '../../lib/format.js';
import {none, select} from '../../lib/widgets.js';
import {about} from './actions.js';
import {pathOf} from './describe.js';

const unlimited = -1;

const options = [
  {key: 'Dispatch', label: 'Dispatch', choices: {'round-robin': 'Round robin', 'by-topic': 'By topic', 'by-client': 'By client', 'by-key': 'By key'}},
  {key: 'MaxMessages', label: 'Max messages', format: count},
  {key: 'MaxMessagesBehavior', label: 'When full', choices: {RejectNewMessages: 'Reject new messages', DiscardOldMessages: 'Discard old messages'}},
  {key: 'MaxDeliveries', label: 'Max deliveries', format: count},
  {key: 'IdleExpiry', label: 'Idle expiry', unit: ' (seconds)', format: duration},
];

function describe({choices, format}, value) {
  if (!value) return none('Default');
  if (choices) return choices[value] ?? value;
  return value === unlimited ? 'Unlimited' : format(value);
}

export const optionFacts = Object.fromEntries(options.map(option => [option.label, s => describe(option, s.Options[option.key])]));

function inputFor({key, choices}, value) {
  if (choices) return select({name: key}, {'': 'Default', ...choices}, value);
  return h('input', {name: key, value: value === unlimited ? 'unlimited' : value ?? '', placeholder: 'Default', autocomplete: 'off'});
}

function parse({label, choices}, text) {
  if (text === '') return null;
  if (choices) return text;
  if (text.toLowerCase() === 'unlimited') return unlimited;
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new Error(`${label} must be a whole number from 1, or "unlimited".`);
  return Number(text);
}

export function editOptions(s) {
  const fields = options.map(option => {
    const input = inputFor(option, s.Options[option.key]);
    return {option, input, before: input.value};
  });
  // An option that is sent stops following its policy, so only the edited ones are.
  const edits = () => fields.filter(({input, before}) => input.value !== before).map(({option, input}) => [option.key, parse(option, input.value.trim())]);
  return ask({
    title: 'Change options',
    body: [
      about(s),
      fields.map(({option, input}) => h('label.field', h('span', option.label, option.unit), input)),
      h('p.muted', 'A limit is a number or "unlimited". An empty field returns to the policy or the default.'),
    ],
    verb: 'Save',
    tone: 'primary',
    act: () => change('PATCH', pathOf(s), {}, Object.fromEntries(edits())),
  });
}
