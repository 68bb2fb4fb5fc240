// Serializes link elements, so that Python classifies them with the same code as the links in a page's
// source.

import { queryAllDeep } from './dom.js';
import { extractSelectors } from './listener_source.js';
import { listeners, MAX_LINKS, MAX_MARKUP_LENGTH } from './state.js';

const MAX_ANCHOR_CONTENT_LENGTH = 1500;
const MIN_LEAVE_GUARD_LINK_COUNT = 10;
const CONFIRM_CALL = /\bconfirm\s*\(/g;
const CONFIRM_SELECTOR_DISTANCE = 300; // characters of a delegated listener's source, before the call
const anchorMarkup = new Set();
let anchorMarkupLength = 0;

const escapeHtml = (text) => text.replaceAll('&', '&amp;').replaceAll('"', '&quot;').replaceAll('<', '&lt;');

/** Copies only attributes and `content`, so that page markup cannot close the element or enclose the next. */
function serializeElement(element, content, extraAttributes = '') {
  let attributes = extraAttributes;
  for (const name of element.getAttributeNames()) {
    if (name === 'style' || name === 'srcset') continue;
    attributes += ` ${name}="${escapeHtml(element.getAttribute(name).slice(0, 300))}"`;
  }
  const tag = extraAttributes ? 'a' : /^(h[1-6]|code)$/.test(element.localName) ? element.localName : 'span';
  return `<${tag}${attributes}>${content}</${tag}>`;
}

export function recordAnchor(element, url, hasConfirmListener = false) {
  if (anchorMarkupLength > MAX_MARKUP_LENGTH) return;
  let content = escapeHtml(element.textContent.trim().slice(0, MAX_ANCHOR_CONTENT_LENGTH));
  if (element.firstElementChild) {
    const descendants = Array.prototype.slice.call(element.getElementsByTagName('*'), 0, 4);
    content += descendants.map((descendant) => serializeElement(descendant, '')).join('');
  }
  const extraAttributes = ` href="${escapeHtml(url)}"${hasConfirmListener ? ' data-confirm' : ''}`;
  let text = serializeElement(element, content, extraAttributes);
  const parentTag = element.parentElement?.localName;
  if (/^(h[1-6]|code)$/.test(parentTag)) text = `<${parentTag}>${text}</${parentTag}>`;
  if (!anchorMarkup.has(text)) anchorMarkupLength += text.length;
  anchorMarkup.add(text);
}

/** The links for which a click listener, their own or a delegated one, calls `confirm`. */
function findConfirmedLinks(allLinks) {
  const confirmed = new Set();
  for (const [target, source] of listeners.click) {
    for (const { index } of source.matchAll(CONFIRM_CALL)) {
      if (target instanceof HTMLAnchorElement) confirmed.add(target);
      const selectors = extractSelectors(source.slice(Math.max(index - CONFIRM_SELECTOR_DISTANCE, 0), index));
      const selector = selectors.filter((candidate) => /^\w*([.#]|\[data-)/.test(candidate)).join();
      if (selector) for (const link of allLinks) if (link.matches(`:is(${selector})`)) confirmed.add(link);
    }
  }
  // A warning about unsaved changes is attached to every link, and says nothing about any of them.
  const isLeaveGuard = confirmed.size >= MIN_LEAVE_GUARD_LINK_COUNT && confirmed.size === allLinks.length;
  return isLeaveGuard ? new Set() : confirmed;
}

/** Links that are still in the DOM are recorded again, as labels and listeners can come after the element. */
export function serializeAnchors() {
  const allLinks = queryAllDeep('a[href]').filter((link) => `${link.href}`.startsWith('http'));
  const confirmed = findConfirmedLinks(allLinks);
  for (const link of allLinks.slice(0, MAX_LINKS)) {
    if (!/^#(?![/!])/.test(link.getAttribute('href'))) recordAnchor(link, link.href, confirmed.has(link));
  }
  return [...anchorMarkup].join('');
}
