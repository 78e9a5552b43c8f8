// Calls the admin API.

import {queryString} from './route.js';

// Not the document's own URL: fetch refuses one that holds a login.
const base = location.origin + location.pathname;

// An ApiError has the reply's HTTP status and code, or status 0 if no reply came.
export class ApiError extends Error {
  constructor(message, status, code) {
    super(message);
    Object.assign(this, {status, code});
  }
}

function refusal(response, text) {
  try {
    const {Message, Code} = JSON.parse(text);
    if (Message) return new ApiError(Message, response.status, Code);
  } catch {
    // A proxy's answer, perhaps.
  }
  return new ApiError(`The answer was HTTP ${response.status}.`, response.status);
}

async function request(path, query, options, parse = JSON.parse) {
  let response, text;
  try {
    response = await fetch(new URL(path + queryString(query), base), {cache: 'no-store', ...options});
    text = await response.text();
  } catch {
    throw new ApiError('The broker does not answer.', 0);
  }
  if (!response.ok) throw refusal(response, text);
  return parse(text);
}

export const read = (path, query, signal, parse) => request(path, query, {signal}, parse);

// change has no time limit, since a large purge takes long.
export function change(method, path, query = {}, body = undefined) {
  return request(path, query, {method, headers: {'Content-Type': 'application/json'}, body: JSON.stringify(body)});
}

// parseInOrder reads JSON objects as Maps. A plain object would move keys such as "10" to the front.
export function parseInOrder(text) {
  const guarded = text.replace(/"((?:[^"\\]|\\.)*)"(\s*:)?/gs, (all, key, colon) => (colon ? `"_${key}":` : all));
  const isObject = value => value !== null && typeof value === 'object' && !Array.isArray(value);
  return JSON.parse(guarded, (_, value) => (isObject(value) ? new Map(Object.entries(value).map(([key, v]) => [key.slice(1), v])) : value));
}
