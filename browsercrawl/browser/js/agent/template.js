// Describes the scripts and the DOM structure that pages of one template have in common.

import { getChildElements } from './dom.js';
import { hashString } from './util.js';

const MAX_DEPTH = 3;
const MAX_CHILDREN = 50;
const MAX_INLINE_SCRIPT_LENGTH = 200;
const CONTAINERS = 'div, header, footer, nav, main, aside, form, article';
const LITERALS = /"(\\.|[^"\\])*("|$)|'(\\.|[^'\\])*('|$)|\d+/g;

function describeScript(script) {
  // Asynchronous third-party scripts, such as advertisements, differ from load to load.
  const url = script.src && URL.parse(script.src);
  if (url) return url.origin === location.origin || !script.async ? url.host + url.pathname : '';
  const isCode = /^$|module|javascript/i.test(script.type);
  return isCode ? script.text.slice(0, MAX_INLINE_SCRIPT_LENGTH).replace(LITERALS, '').slice(0, 60) : '';
}

function collectPaths(parent, path, paths) {
  for (const child of Array.prototype.slice.call(getChildElements(parent), 0, MAX_CHILDREN)) {
    if (!child.matches(CONTAINERS)) continue;
    const childPath = [...path, `${child.localName}.${child.classList[0] ?? ''}`.replace(/\d+/g, '')];
    paths.add(childPath.join('>'));
    if (childPath.length < MAX_DEPTH) collectPaths(child, childPath, paths);
  }
}

/** A hash that ignores text, data and the number of repeated elements. */
export function getStructureHash() {
  const features = new Set(Array.from(document.scripts, describeScript));
  if (document.body) collectPaths(document.body, [], features);
  return hashString([...features].sort().join());
}
