// Shows the page that the address names.

import {watchBroker} from './lib/broker.js';
import {h} from './lib/dom.js';
import {currentRoute, linkTo} from './lib/route.js';
import {showStatus} from './lib/status.js';
import clients from './pages/clients.js';
import cluster from './pages/cluster.js';
import overview from './pages/overview.js';
import policies from './pages/policies.js';
import subscription from './pages/subscription.js';
import subscriptions from './pages/subscriptions.js';

// A page is {path, title, render(params, signal)}. render returns its nodes, with
// one h1, and the signal aborts when the user leaves. A page that names another's
// path as `under` gets no tab of its own.
const pages = [overview, subscriptions, subscription, clients, policies, cluster];

const unknown = {
  title: 'No such page',
  render: () => [h('h1', 'No such page'), h('p', h('a', {href: linkTo('')}, 'Go to the overview'))],
};

const main = document.querySelector('main');
const tabs = new Map(pages.filter(page => !page.under).map(page => [page.path, h('a', {href: linkTo(page.path)}, page.title)]));
let visit;

function showPage() {
  const {path, params} = currentRoute();
  const page = pages.find(candidate => candidate.path === path) ?? unknown;
  visit?.abort();
  visit = new AbortController();
  document.querySelector('dialog')?.close();
  document.title = `${page.title} · Rota`;
  for (const [tabPath, tab] of tabs) tab.setAttribute('aria-current', tabPath === (page.under ?? page.path) && 'page');
  main.replaceChildren(...page.render(params, visit.signal));
}

addEventListener('hashchange', () => {
  showPage();
  scrollTo(0, 0);
  Object.assign(main.querySelector('h1'), {tabIndex: -1}).focus();
});

addEventListener('keydown', event => {
  const search = main.querySelector('[type=search]');
  if (event.key === '/' && search && !event.ctrlKey && !event.metaKey && !event.target.closest('input, dialog')) {
    event.preventDefault();
    search.focus();
  }
});

document.querySelector('nav').append(...tabs.values());
showStatus();
watchBroker();
showPage();
