// Extracts the rendered text of the composed tree. Text accumulates, so later DOM changes remove none.

import { getAncestors, getShadowRoots, roots } from './dom.js';
import { addRoot } from './outlinks.js';
import { getRevision } from './revisions.js';
import { notes } from './state.js';
import { syncState } from './sync.js';

const MAX_TEXT_LENGTH = 10_000_000;
const MAX_ERROR_SCREEN_LENGTH = 300;
const MAX_SAMPLED_ELEMENTS = 150_000; // summed over the samples that are taken between two reads
const textState = { lineCounts: new Map(), unreadLines: [], length: 0, revision: -1, sampledElements: 0 };

/** Registers all open declarative shadow roots. artifacts.py registers the closed ones. */
function addAllDeclarativeRoots() {
  for (const root of roots) {
    for (const element of root.querySelectorAll('*')) {
      if (element.shadowRoot instanceof ShadowRoot) addRoot(element.shadowRoot);
    }
  }
}

/** A function that gives a node's children in the composed tree. */
export function createChildLookup() {
  const rootsByHost = new Map(getShadowRoots().map((root) => [root.host, root]));
  return (node) => {
    const assignedNodes = node instanceof HTMLSlotElement ? node.assignedNodes() : [];
    if (assignedNodes.length) return assignedNodes;
    return Reflect.get(Node.prototype, 'childNodes', rootsByHost.get(node) ?? node);
  };
}

export function getTextRects(node) {
  const range = new Range();
  range.selectNodeContents(node);
  return range.getClientRects();
}

function formatTextNode(node, style) {
  if (style.visibility !== 'visible' || (node.data.trim() && !getTextRects(node).length)) return '';
  const spaces = { collapse: /[ \t\r\n]+/g, 'preserve-breaks': /[ \t]+/g }[style.whiteSpaceCollapse];
  const text = spaces ? node.data.replace(spaces, ' ') : node.data;
  if (style.textTransform === 'uppercase') return text.toUpperCase();
  return style.textTransform === 'lowercase' ? text.toLowerCase() : text;
}

/** Like `innerText`, which skips shadow trees, and is therefore used only for the blocks that have none. */
export function extractText() {
  const body = document.body ?? document.documentElement;
  const shadowRoots = getShadowRoots();
  if (!shadowRoots.length) return body?.innerText ?? '';
  const boundaries = shadowRoots.flatMap((root) => [root.host, ...root.querySelectorAll('slot')]);
  const composedElements = new Set(boundaries.flatMap((element) => [...getAncestors(element)]));
  const getChildren = createChildLookup();
  const lines = [''];
  const append = (text) => {
    const line = lines.pop();
    lines.push(line + (/^$|\s/.test(line.slice(-1)) ? text.replace(/^ (?! )/, '') : text));
  };
  const visit = (element) => {
    const style = getComputedStyle(element);
    if (style.display !== 'contents' && !element.checkVisibility()) return;
    const isCell = style.display === 'table-cell';
    const isInline = /^(inline|contents|ruby|math)/.test(style.display);
    const breaksLine = !(isInline || isCell) || element.localName === 'br';
    if (breaksLine) lines.push('');
    const isPlain = element instanceof HTMLElement && !composedElements.has(element);
    if (isPlain && (!isInline || element.localName === 'select')) append(element.innerText);
    else if (style.contentVisibility !== 'hidden') {
      const isCollapsed = element.matches('details:not([open])');
      for (const child of getChildren(element)) {
        if (isCollapsed && child.localName !== 'summary') continue;
        if (child instanceof Text) append(formatTextNode(child, style));
        else if (child instanceof Element) visit(child);
      }
    }
    if (breaksLine) lines.push('');
    else if (isCell) append('\t');
  };
  visit(body);
  return lines
    .map((line) => line.trimEnd())
    .filter(Boolean)
    .join('\n');
}

/** The lines that occur more often than in any earlier sample, and the count of each line. */
export function findNewLines() {
  const counts = new Map();
  const lines = extractText()
    .split('\n')
    .filter((line) => {
      counts.set(line, (counts.get(line) ?? 0) + 1);
      if (!line.trim()) return !textState.length;
      return counts.get(line) > (textState.lineCounts.get(line) ?? 0);
    });
  return { lines, counts };
}

function sampleText() {
  textState.revision = getRevision();
  const { lines, counts } = findNewLines();
  // A framework's error screen replaces the entire page with a short message.
  const length = lines.join('').length;
  const keepsNoLine = ![...counts.keys()].some((line) => line.trim() && textState.lineCounts.has(line));
  const replacesPage = keepsNoLine && length < Math.min(textState.length, MAX_ERROR_SCREEN_LENGTH);
  for (const line of lines) {
    if (textState.length >= MAX_TEXT_LENGTH) break;
    textState.unreadLines.push({ text: line.slice(0, MAX_TEXT_LENGTH - textState.length), replacesPage });
    textState.length += line.length;
    textState.lineCounts.set(line, counts.get(line));
  }
  if (textState.length >= MAX_TEXT_LENGTH)
    notes.add(`the text of a frame was cut at ${MAX_TEXT_LENGTH} characters (built-in limit)`);
}

/** Whether the page has changed since the last sample, and the budget allows another. */
export const isSampleDue = () =>
  textState.revision !== getRevision() && textState.sampledElements < MAX_SAMPLED_ELEMENTS;

/** Keep the text that the next action or timer might remove. */
export function sampleChangedText() {
  if (!isSampleDue()) return;
  textState.sampledElements += document.getElementsByTagName('*').length;
  sampleText();
}

/** All of the text on the first call, and then the lines that have appeared since the previous one. */
export function takeUnreadText(hasBlockedWrite) {
  syncState();
  if (textState.revision < 0) addAllDeclarativeRoots();
  sampleText();
  textState.sampledElements = 0;
  const lines = textState.unreadLines
    .splice(0)
    .filter(({ replacesPage }) => !(replacesPage && hasBlockedWrite));
  return lines.map(({ text }) => text).join('\n');
}
