// Builds and updates elements. Every string goes in as text, never as markup.

// Characters that draw nothing, pass for a space or reorder their neighbours.
const unseen = /((?! )[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}])/u;

function spell(character) {
  const code = character.codePointAt(0).toString(16).toUpperCase().padStart(4, '0');
  return {'\n': '\\n', '\r': '\\r', '\t': '\\t'}[character] ?? `U+${code}`;
}

function mark(character) {
  return Object.assign(document.createElement('span'), {className: 'unseen', textContent: spell(character)});
}

function toNodes(child) {
  if (child instanceof Node) return [child];
  if (Array.isArray(child)) return child.flatMap(toNodes);
  if (!child && child !== 0) return [];
  return String(child).split(unseen).map((part, i) => (i % 2 ? mark(part) : part)).filter(Boolean);
}

// plain spells out unseen characters, for where no element can go.
export function plain(text) {
  return text.split(unseen).map((part, i) => (i % 2 ? `[${spell(part)}]` : part)).join('');
}

function fill(element, parts) {
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(key.replace(/^on/, ''), value);
    else if (value !== false && value !== undefined) element.setAttribute(key, value === true ? '' : plain(String(value)));
  }
  element.append(...toNodes(parts));
  return element;
}

// h('td.number', {title: 'optional attributes'}, ...children). Empty children are skipped.
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  return fill(element, parts);
}

export function svg(tag, ...parts) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), parts);
}

// name shows what a client chose, so that two names that differ look different.
export function name(text, longest = 200) {
  const shown = text.length > longest ? `${text.slice(0, longest)}…` : text;
  return h('bdi', {dir: 'ltr'}, shown.split(/(^ | $)/).map((part, i) => (i % 2 ? mark(part) : part)));
}

// multiline is for a payload, whose line feeds and tabs are layout.
export function multiline(text) {
  return h('pre', text.split(/([\n\t]+)/).map((part, i) => (i % 2 ? new Text(part) : part)));
}

export function hasSelection(element) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(element, true);
}

// replace sets an element's children, and leaves them be if they are the same.
export function replace(element, ...children) {
  const fresh = fill(element.cloneNode(), [children]);
  if (!fresh.isEqualNode(element)) element.replaceChildren(...fresh.childNodes);
}

// refresh is replace for live data: it spares what the user has selected, focused or is about to click.
export function refresh(element, ...children) {
  if (!hasSelection(element) && !element.querySelector(':focus, a:hover, button:hover')) replace(element, ...children);
}
