// Measures the content that the page has lost and gained since its artifacts were captured; artifacts.py
// decides whether to retake them. Sizes are in characters, and an image is sized by its dimensions.

import { getScrollingElement, queryAllDeep } from './dom.js';
import { suspendStyleSheet } from './painting.js';
import { getRevision, snapshotState } from './revisions.js';
import { createChildLookup, extractText, getTextRects } from './text.js';

const MEDIA = 'img, video, canvas, svg, iframe, embed, object';
const MIN_MEDIA_SIZE = 20; // about 80 x 80 px, which leaves out icons and spinners
const MAX_VIEWPORT_ITEMS = 400;
const PROGRESS_TEXT = /^.{0,30}(…|\.\.\.)\s*$/gm;
const PROGRESS_ELEMENTS = '[aria-busy=true], [role=progressbar]';

/** Clocks, counters and progress messages are not content. */
const normalizeText = (text) =>
  text.replace(PROGRESS_TEXT, '').replace(/\d+/g, '0').replace(/\s+/g, ' ').trim().toLowerCase();
const isOpaque = (element) => element.checkVisibility({ opacityProperty: true, visibilityProperty: true });
const isInViewport = (rect) =>
  rect.bottom > 0 && rect.right > 0 && rect.top < innerHeight && rect.left < innerWidth;
const sumSizes = (items) => items.reduce((sum, { size }) => sum + size, 0);

function getMediaSize(element) {
  const { width, height } = element.getBoundingClientRect();
  const size = Math.round(Math.sqrt(width * height) / 4);
  return size >= MIN_MEDIA_SIZE ? size : 0;
}

function isCovered(element, { left, top, right, bottom }) {
  const x = (Math.max(left, 0) + Math.min(right, innerWidth)) / 2;
  const y = (Math.max(top, 0) + Math.min(bottom, innerHeight)) / 2;
  const hit = element.getRootNode().elementFromPoint(x, y);
  return !element.contains(hit) && getComputedStyle(element).pointerEvents !== 'none';
}

/** The text nodes and media in the viewport. An item's `key` is its text, or else its element. */
function listViewportItems() {
  const [items, getChildren] = [[], createChildLookup()];
  const add = (node, element, key, size, rect) => {
    if (!(size && rect && isInViewport(rect) && isOpaque(element))) return;
    items.push({ node, key, size, isCovered: isCovered(element, rect) });
  };
  const visit = (element, container) => {
    const rect = element.getBoundingClientRect();
    if (items.length >= MAX_VIEWPORT_ITEMS || rect.top >= innerHeight || element.matches(PROGRESS_ELEMENTS))
      return;
    if (element.matches(MEDIA)) return add(element, element, element, getMediaSize(element), rect);
    const hasBox = element.checkVisibility();
    if (!hasBox && getComputedStyle(element).display !== 'contents') return;
    const parent = hasBox ? element : container;
    for (const child of getChildren(element)) {
      const text = child instanceof Text && normalizeText(child.data);
      if (text) add(child, parent, text, text.length, getTextRects(child)[0]);
      else if (child instanceof Element) visit(child, parent);
    }
  };
  if (document.body) visit(document.body, document.documentElement);
  return items;
}

function measurePage() {
  suspendStyleSheet.disabled = true; // it makes everything transparent
  const text = normalizeText(extractText());
  const sizes = new Map(); // of each word, times its count, and of each media element
  for (const word of text.split(' ')) sizes.set(word, (sizes.get(word) ?? 0) + word.length);
  for (const element of queryAllDeep(MEDIA)) {
    const isEmpty = element.localName === 'img' && element.naturalWidth < 2;
    if (!isEmpty && isOpaque(element)) sizes.set(element, getMediaSize(element));
  }
  const items = listViewportItems();
  suspendStyleSheet.disabled = false;
  return { text, sizes, items, height: getScrollingElement()?.scrollHeight ?? 0 };
}

/** Call before the first scroll or timer, while the page still matches its artifacts. */
export function recordBaseline() {
  if (snapshotState.page) return;
  snapshotState.comparedRevision = getRevision();
  snapshotState.changedNodes.clear();
  snapshotState.viewport = snapshotState.page = measurePage();
}

export const hasPageChanged = () => !!snapshotState.page && getRevision() !== snapshotState.comparedRevision;

function isBelowViewport(node) {
  const rect = node instanceof Text ? getTextRects(node)[0] : node.getBoundingClientRect();
  return rect?.top >= innerHeight;
}

function compareViewports(before, after) {
  const [shownBefore, shownAfter] = [before, after].map(({ items }) =>
    items.filter((item) => !item.isCovered),
  );
  const getKeys = (items) => new Set(items.map(({ key }) => key));
  const [keysBefore, keysAfter, coveredKeys] = [
    shownBefore,
    shownAfter,
    before.items.filter((item) => item.isCovered),
  ].map(getKeys);
  // What merely moves up into the viewport is no gain, and what new content pushes down is no loss.
  const existed = (key) => (typeof key === 'string' ? before.text.includes(key) : before.sizes.has(key));
  const gained = sumSizes(
    shownAfter.filter(({ key }) => !keysBefore.has(key) && (coveredKeys.has(key) || !existed(key))),
  );
  const missingItems = shownBefore.filter(({ key }) => !keysAfter.has(key));
  const displaced = sumSizes(missingItems.filter(({ node }) => isBelowViewport(node)));
  const lost = sumSizes(missingItems) - (gained ? displaced : 0);
  return { lost, gained, total: sumSizes(shownBefore) };
}

function comparePages(before, after) {
  const change = { lost: 0, gained: 0, lostDistinct: 0 };
  for (const [key, size] of before.sizes) {
    const isWord = typeof key === 'string';
    if ((after.sizes.get(key) ?? 0) >= size || (!isWord && after.sizes.has(key))) continue;
    change.lost += size - (after.sizes.get(key) ?? 0);
    change.lostDistinct += isWord ? key.length : size;
  }
  for (const [key, size] of after.sizes) change.gained += Math.max(size - (before.sizes.get(key) ?? 0), 0);
  if (after.height < before.height / 2) {
    // Clipped content keeps its text.
    change.lost = change.lostDistinct = Math.max(change.lost, before.text.length / 2);
  }
  return change;
}

function touchesViewport(node) {
  const element = node instanceof Element ? node : (node.parentElement ?? node.host ?? node.parentNode?.host);
  if (!element?.isConnected) return false;
  if (element.matches('html, head, body, style, link')) return true;
  const rect = element.getBoundingClientRect();
  return isInViewport(rect) && (rect.width * rect.height > 1 || element.childElementCount > 0);
}

/** How the page differs from each baseline. Null if no baseline was recorded. */
export function compareWithBaselines() {
  if (!snapshotState.page) return null;
  snapshotState.comparedRevision = getRevision();
  const hasViewportChanged = [...snapshotState.changedNodes].some(touchesViewport);
  snapshotState.changedNodes.clear();
  snapshotState.latest = measurePage();
  return {
    hasViewportChanged,
    viewport: compareViewports(snapshotState.viewport, snapshotState.latest),
    page: comparePages(snapshotState.page, snapshotState.latest),
    pageViewport: compareViewports(snapshotState.page, snapshotState.latest),
  };
}

/** Call after retaking the artifacts of `scopes`, each `viewport` or `page`. */
export function updateBaselines(scopes) {
  for (const scope of scopes) snapshotState[scope] = snapshotState.latest ?? snapshotState[scope];
}
