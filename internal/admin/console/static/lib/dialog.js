// Asks before a change, and shows a refusal where the question was.

import {h, replace} from './dom.js';
import {toast} from './status.js';

function verdict({status}) {
  if (status === undefined) return 'Nothing was sent:';
  return status >= 400 && status < 500 ? 'The broker refused:' : 'The change may or may not have been made:';
}

function explain(error) {
  return h('div.notice.bad', h('strong', verdict(error)), h('p', error.message, ' ', error.code && h('span.code', error.code)));
}

// ask opens a dialog whose button calls act(), which returns the API's Outcome. It resolves
// to true once that has succeeded, or to false if the user gives up.
export function ask({title, body, verb, tone = 'danger', act}) {
  const {promise, resolve} = Promise.withResolvers();
  const problem = h('div', {role: 'alert'});
  // Enter on a destructive question cancels it.
  const cancel = h('button', {type: 'button', autofocus: tone === 'danger', onclick: () => dialog.close()}, 'Cancel');
  const submit = h(`button.solid.${tone}`, verb);
  const dialog = h('dialog', {'aria-labelledby': 'question', onclose},
    h('form', {onsubmit}, h('h2', {id: 'question'}, title), body, problem, h('div.controls', cancel, submit)));
  let busy = false;

  function setBusy(value) {
    busy = value;
    submit.setAttribute('aria-disabled', busy); // `disabled` would drop the focus
    replace(submit, busy ? 'Working…' : verb);
    replace(cancel, busy ? 'Close' : 'Cancel');
  }

  function onclose() {
    dialog.remove();
    if (!busy) resolve(false);
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    replace(problem);
    try {
      const outcome = await act();
      toast(outcome.Message, outcome.Warnings);
      resolve(true);
      dialog.close();
    } catch (error) {
      replace(problem, explain(error));
      if (!dialog.open) {
        toast(verdict(error), [error.message]);
        resolve(false);
      }
    }
    setBusy(false);
  }

  document.body.append(dialog);
  dialog.showModal();
  return promise;
}

// subject says exactly what a dialog is about.
export function subject(fields) {
  return h('dl.facts.subject', Object.entries(fields).map(([label, value]) => h('div', h('dt', label), h('dd', value))));
}
