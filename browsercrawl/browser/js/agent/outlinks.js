// Extracts every link and embed that is ever in the DOM, including shadow roots.

import { recordAnchor } from './anchors.js';
import { roots } from './dom.js';
import { recordSectionRoute } from './hash_routes.js';
import { domState, guardState, MAX_LINKS, MAX_MARKUP_LENGTH, notes, recordDiscovery } from './state.js';

const LINKS = 'a, area, option[value^="/"], option[value^="http"], option[value$=".html"]';
// These are returned as markup, which Python parses like a page's source.
const EMBEDS = 'img, source, video, audio, track, embed, object, image, use, link, meta, style, input[src]';
const INLINE_STYLES = '[style*="url(" i], [background]';
const LOADING_ELEMENTS = 'script[src], iframe, frame, link[rel~=stylesheet]';
const URL_ELEMENTS = [LINKS, EMBEDS, INLINE_STYLES, LOADING_ELEMENTS].join();
const URL_ATTRIBUTE =
  /^(src|srcset|imagesrcset|data-src|data-srcset|href|xlink:href|poster|data|background|style|content)$/;
const QUALIFIER_ATTRIBUTE = /^(rel|type|name|property|http-equiv)$/;

export const links = new Set();
export const markup = new Set();

export const outlinkObserver = new MutationObserver(extractFromMutations);

function addLink(element) {
  const attributeValue = element.getAttribute('href') ?? element.getAttribute('xlink:href') ?? element.value;
  const reference = attributeValue?.replace(/#(?![/!]).*/s, '');
  if (!reference || links.size >= MAX_LINKS) return;
  const url = typeof element.href === 'string' ? element.href : URL.parse(reference, domState.base)?.href;
  if (!url?.startsWith('http')) return;
  recordAnchor(element, url);
  if (domState.references.has(reference)) return;
  domState.references.add(reference);
  recordSectionRoute(element);
  links.add(url);
  recordDiscovery(url);
}

function addMarkup(text) {
  if (markup.has(text)) return;
  if ((domState.markupLength += text.length) > MAX_MARKUP_LENGTH) {
    notes.add(
      `only ${MAX_MARKUP_LENGTH} characters of a frame's markup were searched for URLs (built-in limit)`,
    );
    return;
  }
  markup.add(text);
  recordDiscovery(text);
}

function addCss(text) {
  if (/url\(|@import|image-set\(/i.test(text)) addMarkup(`<style>${text.replaceAll('</', '<\\/')}</style>`);
}

function addEmbed(element) {
  if (element.localName === 'style') return addCss(element.textContent);
  let attributes = '';
  let hasUrl = false;
  for (const name of element.getAttributeNames()) {
    const isUrlAttribute = URL_ATTRIBUTE.test(name);
    if (!isUrlAttribute && !QUALIFIER_ATTRIBUTE.test(name)) continue;
    let value = element.getAttribute(name);
    if (name === 'style') value = value.match(/(url|image-set)\((?!["']?data:).*\)/is)?.[0] ?? '';
    if (!value || /^(data:|blob:|#)/.test(value)) continue;
    hasUrl ||= isUrlAttribute;
    attributes += ` ${name}="${value.replaceAll('&', '&amp;').replaceAll('"', '&quot;')}"`;
  }
  const tag = element.matches(EMBEDS) ? element.localName : 'body';
  if (!hasUrl) return undefined;
  if (tag === 'body') return addMarkup(`<table${attributes}></table>`); // <table> accepts `style` and `background`
  return addMarkup(
    element instanceof SVGElement ? `<svg><${tag}${attributes}/></svg>` : `<${tag}${attributes}></${tag}>`,
  );
}

function extractFromElement(element) {
  if (/^(a|area|option)$/.test(element.localName)) {
    addLink(element);
    if (!element.hasAttribute('style')) return;
  } else if (element.matches(LOADING_ELEMENTS)) {
    domState.loadCount++;
    if (element.localName !== 'link') return;
  }
  addEmbed(element);
}

function extractFromSubtree(node) {
  if (node.matches?.(URL_ELEMENTS)) extractFromElement(node);
  if (node.firstElementChild) node.querySelectorAll(URL_ELEMENTS).forEach(extractFromElement);
}

function updateBaseUrl() {
  const base = document.baseURI;
  if (base !== domState.base) domState.references.clear();
  domState.base = base;
}

function extractFromMutations(records) {
  updateBaseUrl();
  domState.mutationCount += records.length;
  for (const { type, target, addedNodes } of records) {
    if (type === 'attributes' || target.localName === 'style') {
      if (target.matches(URL_ELEMENTS)) extractFromElement(target);
      continue;
    }
    for (const node of addedNodes) {
      extractFromSubtree(node);
      if (guardState.isClicking) domState.addedTextLength += node.textContent.length;
      if (!(node instanceof Element)) continue;
      domState.addedElementCount += 1 + (guardState.isClicking ? node.getElementsByTagName('*').length : 0);
      domState.lastAdded = node;
    }
  }
}

export function addRoot(root) {
  if (roots.has(root)) return;
  roots.add(root);
  updateBaseUrl();
  outlinkObserver.observe(root, { childList: true, subtree: true, attributes: true });
  extractFromSubtree(root);
}

/** Observation starts at the first call, because it would slow down the parser. */
export function flushMutations() {
  addRoot(document);
  extractFromMutations(outlinkObserver.takeRecords());
}

/** Registers declarative shadow roots, which bypass the attachShadow hook. Skips unlikely hosts. */
export function scanForDeclarativeRoots() {
  for (const root of roots) {
    const elements = root.querySelectorAll(':not(a, span, li, td, tr, code, em, p)');
    for (const element of elements) if (element.shadowRoot) addRoot(element.shadowRoot);
  }
}

/** Extracts CSS rules that scripts inserted, which are in no element's text. */
export function extractConstructedCss() {
  for (const root of roots) {
    const empty = [...root.styleSheets].filter((sheet) => !sheet.href && !sheet.ownerNode.textContent.trim());
    for (const sheet of [...empty, ...root.adoptedStyleSheets]) {
      addCss(Array.from(sheet.cssRules, (rule) => rule.cssText).join('\n'));
    }
  }
}
