// A page and its state live in the fragment, as #/path?query, so that a link or a reload finds them again.

export function queryString(params) {
  const given = Object.entries(params).filter(([, value]) => value !== undefined);
  return given.length ? `?${new URLSearchParams(given)}` : '';
}

export const linkTo = (path, params = {}) => `#/${path}${queryString(params)}`;

export function currentRoute() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)(.*)/);
  return {path, params: Object.fromEntries(new URLSearchParams(query))};
}

// remember puts the page's state in the address, without drawing the page anew.
export function remember(params) {
  history.replaceState(null, '', linkTo(currentRoute().path, params));
}
