// Finds controls by role, state and event listeners. Word lists here only exclude controls.

import logoutWords from '../../../extract/logout_words.json' with { type: 'json' };
import {
  getAncestors,
  getChildElements,
  getEventPath,
  getIdAndClasses,
  getLabel,
  MAX_TRAVERSED_ELEMENTS,
  queryAllDeep,
} from './dom.js';
import { extractSelectors } from './listener_source.js';
import { callHook } from './rpc.js';
import { listeners, notes } from './state.js';
import { syncState } from './sync.js';
import { compileWordPattern, memoize } from './util.js';

export const MENU_ITEMS = '[role=option], [role^=menuitem]';
const BUTTONS = `button, summary, input[type=button], [role=button], [role=tab], [role=link], [role=treeitem],
  ${MENU_ITEMS}`;
export const STATEFUL = 'summary, [role=tab], [aria-expanded], [aria-selected], [aria-haspopup]';
const SCRIPT_LINKS = 'a[href^="javascript:" i]';
const PLACEHOLDER_LINKS = `a:not([href], [name]), a[href=""], a[href^="#"], ${SCRIPT_LINKS}`;
const CONTROL_ATTRIBUTES =
  '[aria-controls], [tabindex="0"], [data-action], [data-toggle], [data-bs-toggle], [data-href], [data-url]';
const POSSIBLE_CONTROLS = '[class*=more i], [id*=more i], a[class*=quick i], a[href]:has(> img, > picture)';
const HANDLER_ATTRIBUTES = {
  click: ['onclick', 'onmousedown', 'onpointerdown', 'ontoggle'],
  change: ['onchange', 'oninput'],
  hover: ['onmouseover', 'onmouseenter', 'onpointerover', 'onpointerenter'],
};
const makeHandlerSelector = (gesture) => HANDLER_ATTRIBUTES[gesture].map((name) => `[${name}]`).join();
const FIELDS =
  'input:not([type=button]), select, option, textarea, label, canvas, video, audio, [contenteditable]';
const LISTBOX_INPUTS = 'input[aria-haspopup=listbox]'; // a custom select whose trigger is a text field
export const SWITCHES = '[role=checkbox], [role=switch], [role=radio], [role=slider]';
export const UNAVAILABLE =
  ':disabled, [aria-disabled=true], [aria-expanded=true], [aria-selected=true], [aria-current=page], details[open] > summary';
const SECTION_HEADINGS = 'summary, [role=tab], [aria-expanded]:not([aria-haspopup])';
export const PAGERS = '[aria-label*=pagina i], [class*=pagina i], [class*=paging i], [class*=pager i]';
export const INLINE_CONTENT_NAMES = /(load|show).?more|quick.?view|lightbox/i;
export const IMAGE_PATH = /\.(jpe?g|png|webp|avif|gif)$/i;
const THEME_NAMES =
  /(dark|light|night).?(mode|theme)|(toggle|switch|change).{0,12}theme|theme.?(toggle|switch)/i;
const MAX_CONTROL_SIZE = 40; // descendants; a larger element only has delegated listeners

// The proxy cannot detect a GET with side effects, so controls with these labels are never clicked.
const getDestructivePattern = memoize(() =>
  compileWordPattern(`
  ${[...logoutWords.unambiguous, ...logoutWords.ambiguous].join('|')}|退出\\p{L}+
  delete|remove|destroy|löschen|entfernen|supprimer|eliminar?|borrar|excluir|verwijder\\p{L}*|usuń|удалить|削除\\p{L}*|删除|삭제|حذف
  publish|approve|deactivate
`),
);
// These are clicked only in a section heading (see `isSafeToClick`).
const getTransactionPattern = memoize(() =>
  compileWordPattern(`
  buy|purchase|checkout|pay|order now|quick[-_ ]?add|add[-_ ]to[-_ ](cart|basket|bag|wish ?list|favou?rites)
  kaufen|bestellen|acheter|comprar|acquista|купить|購入\\p{L}*|购买
  (un)?subscribe|(un)?follow|(un)?like|(up|down)?vote|abonnieren|s'abonner|suscribirse|reset
`),
);
export const namesUnsafeAction = (words) =>
  getDestructivePattern().test(words) || getTransactionPattern().test(words);

export const isSmall = (element) =>
  element !== document.body &&
  element !== document.documentElement &&
  !element.getElementsByTagName('*')[MAX_CONTROL_SIZE];

/** Any button can have "theme" in a class name, so class names count only if there is no label. */
export function isThemeToggle(element) {
  const label = getLabel(element);
  const name = /\p{L}/u.test(label) ? label : getIdAndClasses(element);
  return label.length < 40 && THEME_NAMES.test(name) && !element.matches(`${STATEFUL}, [type=submit]`);
}

const knownContainers = new WeakSet(); // elements that are not controls; cached across traversals

function collectPointerTargets(scope, elements) {
  const queue = [...getChildElements(scope)];
  for (let index = 0; index < queue.length && index < MAX_TRAVERSED_ELEMENTS; index++) {
    const element = queue[index];
    if (!knownContainers.has(element)) {
      if (element.matches('a[href], button, pre, code, head, script, style, select')) continue;
      const { cursor, display } = getComputedStyle(element);
      const isControl = cursor === 'pointer' && isSmall(element);
      if (isControl) elements.add(element);
      if (isControl || display === 'none' || element.localName === 'svg') continue;
      knownContainers.add(element);
    }
    for (let child = element.firstElementChild; child; child = child.nextElementSibling) queue.push(child);
  }
  if (queue.length > MAX_TRAVERSED_ELEMENTS)
    notes.add(
      `only ${MAX_TRAVERSED_ELEMENTS} elements were searched for controls by their cursor style (built-in limit)`,
    );
}

const selectorsBySource = new Map(); // caches `extractSelectors`

/** The `elements` that handle `gesture`, directly or by delegation, and the outermost delegation `scopes`. */
function findListenerTargets(gesture) {
  const elements = new Set();
  const scopes = new Set();
  for (const [target, source] of listeners[gesture]) {
    const scope = target === window ? document : target;
    if (!scope.isConnected) continue;
    if (scope instanceof Element && isSmall(scope)) elements.add(scope);
    else scopes.add(scope);
    if (!scope.firstElementChild) continue;
    if (!selectorsBySource.has(source)) selectorsBySource.set(source, extractSelectors(source).join());
    const selectors = selectorsBySource.get(source);
    const matches = selectors ? scope.querySelectorAll(`:is(${selectors})`) : [];
    const isForChildren =
      !matches.length && /\.target\b/.test(source) && scope instanceof Element && scope !== document.body;
    for (const element of isForChildren ? getChildElements(scope) : matches)
      if (isSmall(element)) elements.add(element);
  }
  return {
    elements,
    scopes: [...scopes].filter(
      (scope) => ![...scopes].some((other) => other !== scope && other.contains(scope)),
    ),
  };
}

/**
 * The source of the listeners for `gesture`: the element's `own`, and `all` on its event path. Null if none.
 */
export function getHandlerSources(element, gesture) {
  const getSources = (node) => [
    listeners[gesture].get(node),
    ...HANDLER_ATTRIBUTES[gesture].map((name) => node.getAttribute?.(name)),
  ];
  const own = [...getSources(element), element.getAttribute('href')?.match(/^javascript:.*/is)?.[0]];
  const all = [...own, ...getEventPath(element).flatMap(getSources)].filter((source) => source != null);
  return all.length ? { own: own.join(''), all: all.join('') } : null;
}

const findFragmentTarget = (name) => document.getElementById(name) ?? document.getElementsByName(name)[0];

/**
 * Whether `link` is marked as loading content into this page. A click listener alone is not enough: it could
 * cast a vote, or fetch a page that robots.txt disallows.
 */
function showsInlineContent(link) {
  const fragmentUrl = link.getAttribute('hx-get') ?? link.dataset.hxGet;
  if (fragmentUrl) return fragmentUrl !== link.getAttribute('href');
  const words = `${getIdAndClasses(link)} ${listeners.click.has(link) ? getLabel(link) : ''}`;
  return INLINE_CONTENT_NAMES.test(words) || (IMAGE_PATH.test(link.pathname) && !!link.querySelector('img'));
}

/** Whether `element` is in an ordinary link, which the crawl follows instead of clicking it. */
function isPlainLink(element) {
  const link = element.closest('a[href]');
  if (!link) return false;
  const href = link.getAttribute('href');
  if (/^(#?$|javascript:)/i.test(href) || link.matches(`${STATEFUL}, [data-toggle], [data-bs-toggle]`))
    return false;
  const isScripted = listeners.click.has(link) || link.hasAttribute('onclick');
  // A fragment link without a visible target is handled by a script.
  if (/^#[^/!]/.test(href)) return href === '#top' || !!findFragmentTarget(href.slice(1))?.checkVisibility();
  const changesQueryOnly = link.pathname === location.pathname && link.search !== location.search;
  return !(isScripted && changesQueryOnly) && !showsInlineContent(link);
}

export function submitsForm(element) {
  const button = element.closest('button, input');
  if (!button?.form || button.type === 'button') return false;
  // A button with no type, in a form around the whole page, is often meant for a script alone.
  const showsMore = getHandlerSources(button, 'click')?.own && /\bmore\b/i.test(getLabel(button));
  return button.hasAttribute('type') || !(showsMore || button.matches(STATEFUL));
}

/** Whether `element` is only a fragment target. Reference manuals have thousands. */
function isEmptyAnchor(element) {
  if (!element.matches('a[id]:empty:not([href], [onclick])') || !element.checkVisibility()) return false;
  // Measuring would lay out every section that `content-visibility` has deferred, which can take seconds.
  return !element.checkVisibility({ contentVisibilityAuto: true }) || !element.offsetWidth;
}

export function findClickables() {
  const { elements, scopes } = findListenerTargets('click');
  for (const group of [...elements])
    for (const link of group.querySelectorAll(PLACEHOLDER_LINKS)) elements.add(link);
  const selectors = [
    BUTTONS,
    STATEFUL,
    CONTROL_ATTRIBUTES,
    makeHandlerSelector('click'),
    scopes.length ? PLACEHOLDER_LINKS : SCRIPT_LINKS,
  ];
  for (const element of queryAllDeep(selectors.join())) if (!isEmptyAnchor(element)) elements.add(element);
  for (const scope of scopes) collectPointerTargets(scope, elements);
  for (const element of listeners.click.size ? queryAllDeep(POSSIBLE_CONTROLS) : []) elements.add(element);
  return [...elements].filter(
    (element) =>
      !isPlainLink(element) &&
      (!element.matches(FIELDS) || element.matches(LISTBOX_INPUTS)) &&
      (isSmall(element) || element.role === 'treeitem'),
  );
}

export function findHoverables() {
  callHook('reportReactHoverHandlers');
  syncState();
  const { elements, scopes } = findListenerTargets('hover');
  for (const element of queryAllDeep(`${makeHandlerSelector('hover')}, [aria-haspopup]`))
    elements.add(element);
  for (const scope of scopes)
    for (const item of scope.querySelectorAll('nav li, [role=menubar] > *')) elements.add(item);
  return [...elements].filter((element) => !element.matches(`${FIELDS}, svg *`));
}

/** Hovering over such a link usually only prefetches its page, but it may open a hover card. */
export const isTextLink = (element) =>
  !!element.closest('a[href]') && !element.matches(`${STATEFUL}, nav *, header *, img, :has(img)`);

export function isSafeToClick(element) {
  const label = getLabel(element);
  const attributes = `${getIdAndClasses(element)} ${element.getAttribute('href') ?? ''}`;
  // Headings such as "How do I pay?" and "You may also like" are not commands, unlike "Add to cart".
  const isPhrase =
    element.matches(SECTION_HEADINGS) &&
    label.split(' ').length > 2 &&
    label.search(getTransactionPattern()) !== 0 &&
    (!getDestructivePattern().test(label) ||
      (label.search(getDestructivePattern()) > 0 && /[?？؟]$/.test(label)));
  const allLabels = [element.ariaLabel, element.textContent, element.getAttribute('title'), label].join(' ');
  const isDangerous = namesUnsafeAction(attributes) || (!isPhrase && namesUnsafeAction(allLabels));
  return !submitsForm(element) && !element.matches(SWITCHES) && !isDangerous;
}

function dispatchPointerEvents(element, types, position = {}) {
  for (const type of types) {
    const EventClass = type.startsWith('mouse') ? MouseEvent : PointerEvent;
    const isEnter = type.endsWith('enter');
    const options = {
      bubbles: !isEnter,
      cancelable: true,
      composed: true,
      view: window,
      pointerType: 'mouse',
      isPrimary: true,
      ...position,
    };
    const createEvent = () =>
      new EventClass(type, { ...options, detail: 1, buttons: +type.endsWith('down') });
    for (const target of isEnter ? [...getAncestors(element)].slice(0, 3).reverse() : [element])
      target.dispatchEvent(createEvent());
  }
}

/** A tree item contains its subtree, and its listener is often on the row that shows its label. */
function getClickTarget(element) {
  if (element.role !== 'treeitem') return element;
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) if (/[\p{L}\d]/u.test(walker.currentNode.data)) break;
  const row = walker.currentNode === element ? element : walker.currentNode.parentElement;
  return row.closest('a[href], label') ? element : row;
}

export const gestures = {
  hover: (element) =>
    dispatchPointerEvents(element, ['pointerover', 'pointerenter', 'mouseover', 'mouseenter', 'mousemove']),
  click(element) {
    // A list ignores a release of the button until the pointer has moved away from where it was opened.
    if (element.matches(MENU_ITEMS))
      dispatchPointerEvents(element, ['pointermove', 'mousemove'], { clientX: 100, clientY: 100 });
    dispatchPointerEvents(getClickTarget(element), [
      'pointerdown',
      'mousedown',
      'pointerup',
      'mouseup',
      'click',
    ]);
  },
};
