// The broker's health in the header, and notices at the foot. Neither moves the page when it changes.

import {broker, onBroker} from './broker.js';
import {h, refresh, replace} from './dom.js';
import {duration, moment, plural} from './format.js';
import {linkTo} from './route.js';

const toastTime = 8000;
let toastTimer;

// toast tells how an action ended. One with warnings stays until it is dismissed.
export function toast(message, warnings = []) {
  const area = document.getElementById('toast');
  const dismiss = () => area.replaceChildren();
  area.replaceChildren(h(`div.notice.${warnings.length ? 'warn' : 'good'}`,
    h('div', message, warnings.map(warning => h('p', warning))),
    h('button.small', {onclick: dismiss}, 'Dismiss')));
  clearTimeout(toastTimer);
  if (!warnings.length) toastTimer = setTimeout(dismiss, toastTime);
}

function outage({error, figures}) {
  const next = error.status === 401 ? 'Reload the page to log in.' : 'Trying again…';
  return h('div.notice.bad', h('div', h('strong', error.message), h('p', figures && `What you see is from ${moment(figures.at)}. `, next)));
}

export function showStatus() {
  const [warnings, version, state] = [h('span'), h('span.muted.wide-only'), h('span')];
  document.getElementById('health').append(warnings, version, state);
  onBroker(() => {
    const {server, error} = broker;
    document.body.classList.toggle('offline', Boolean(error));
    replace(document.getElementById('outage'), error && outage(broker));
    replace(state, error ? h('span.state.bad', error.status ? 'Error' : 'Unreachable') : h(`span.state.${server ? 'good' : ''}`, server ? 'Live' : 'Connecting'));
    if (!server) return;
    refresh(version, `${server.Name} · ${server.Version} · up ${duration(server.UpTimeSeconds)}`);
    refresh(warnings, server.Warnings.length > 0 && h('a.badge.warn', {href: linkTo('')}, plural(server.Warnings.length, 'warning')));
  });
}
