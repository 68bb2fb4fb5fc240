// The in-page half of verify's reader. It imports nothing from the crawl's agent, so that the two cannot
// share a blind spot, and it only observes: the input events come from the browser.

const MAX_ELEMENTS = 6000;
const MAX_CONTROLS = 600;
const MAX_LABEL_LENGTH = 60;
const GROUP_DEPTH = 3; // the element and its ancestors
const MIN_SURFACE_SIZE = 150;
const MAX_AWAITED_DELAY_MS = 600; // a longer timer or animation is not the response to an input
const ROLES = 'button link tab menuitem menuitemradio menuitemcheckbox option combobox checkbox radio switch treeitem';
const CLICKABLE = `a, button, summary, label, input, video, [onclick], [aria-expanded], [aria-haspopup],
  ${ROLES.split(' ').map((role) => `[role=${role}]`)}`;
const TEXT_FIELD = `textarea, [contenteditable=""], [contenteditable=true], input:not([type=button], [type=submit],
  [type=reset], [type=image], [type=checkbox], [type=radio], [type=hidden], [type=range], [type=file], [type=color])`;
const DISCLOSURE = 'summary, [role=tab], [aria-expanded]:not([aria-pressed], [aria-checked])';
const INOPERABLE = ':disabled, [aria-disabled=true], [download], [type=file], [type=color], [type=password]';

const elementsByKey = new Map();
const pendingTimers = new Set();
let isInTimer = false;

// Debounced controls send their request from a timer. Timers that a timer sets are polling.
window.setTimeout = new Proxy(window.setTimeout, {
  apply(original, self, [callback, delay, ...rest]) {
    if (typeof callback !== 'function') return Reflect.apply(original, self, [callback, delay, ...rest]);
    const runCallback = (...args) => {
      pendingTimers.delete(id);
      isInTimer = true;
      try {
        callback.apply(window, args);
      } finally {
        isInTimer = false;
      }
    };
    const id = Reflect.apply(original, self, [runCallback, delay, ...rest]);
    if (!isInTimer && !(delay > MAX_AWAITED_DELAY_MS)) pendingTimers.add(id);
    return id;
  },
});
window.clearTimeout = new Proxy(window.clearTimeout, {
  apply(original, self, args) {
    pendingTimers.delete(args[0]);
    return Reflect.apply(original, self, args);
  },
});

function* walkElements(root) {
  for (const element of root.querySelectorAll('*')) {
    yield element;
    if (element.shadowRoot) yield* walkElements(element.shadowRoot);
  }
}

function isVisible(element) {
  if (!element.checkVisibility({ visibilityProperty: true })) return false;
  const { width, height, right, left } = element.getBoundingClientRect();
  return width > 1 && height > 1 && right > 0 && left < innerWidth;
}

const getCursor = (element) => (element ? getComputedStyle(element).cursor : '');

function getActionType(element) {
  if (element.matches('select')) return 'select';
  if (element.matches(TEXT_FIELD)) return element.readOnly ? 'click' : 'type';
  if (element.matches('label')) return element.control && !isVisible(element.control) ? 'click' : null;
  if (element.matches(CLICKABLE)) return 'click';
  const cursor = getCursor(element);
  const hasOwnCursor = cursor !== getCursor(element.parentElement);
  if (element.matches('canvas') || (hasOwnCursor && /grab|move|all-scroll/.test(cursor))) {
    return Math.min(element.clientWidth, element.clientHeight) >= MIN_SURFACE_SIZE ? 'drag' : null;
  }
  const isFocusable = element.tabIndex >= 0 || (element.title && element.querySelector('img, svg'));
  const isSmall = element.clientHeight < MIN_SURFACE_SIZE;
  return (hasOwnCursor && cursor === 'pointer') || (isFocusable && isSmall) ? 'click' : null;
}

/** What such a form returns depends on text that only a person can choose, or changes the site. */
function submitsUserInput(element) {
  const { form } = element;
  if (!form || !['submit', 'image'].includes(element.type)) return false;
  return /post/i.test(form.getAttribute('method')) || Boolean(form.querySelector(TEXT_FIELD));
}

function getLabel(element) {
  const label =
    element.getAttribute('aria-label') ||
    element.labels?.[0]?.firstChild?.textContent.trim() ||
    (element.matches('select') ? element.name : element.textContent.trim()) ||
    ['title', 'alt', 'placeholder', 'value', 'id'].map((name) => element.getAttribute(name)).find(Boolean) ||
    element.querySelector('[alt]')?.getAttribute('alt') ||
    element.localName;
  return label.replace(/\s+/g, ' ').slice(0, MAX_LABEL_LENGTH).toWellFormed();
}

/** Equal for the items of one list. Only the first class counts, because later ones tend to hold state. */
function getGroup(element) {
  const parts = [element.getAttribute('role'), element.getAttribute('type')];
  for (let node = element, depth = 0; node && depth < GROUP_DEPTH; node = node.parentElement, depth++) {
    parts.push(`${node.localName}.${node.classList[0] ?? ''}`);
  }
  return parts.join(' ').replace(/\d+/g, '');
}

function getLinkUrl(element) {
  const href = element.matches('a') ? element.getAttribute('href') : null;
  if (href === null || /^(#(?![/!])|javascript:|$)/i.test(href)) return '';
  return typeof element.href === 'string' ? element.href : (URL.parse(href, document.baseURI)?.href ?? '');
}

function listArguments(element, type) {
  if (type === 'drag') return ['left', 'right'];
  if (type !== 'select') return [''];
  return [...element.options].filter((option) => !option.disabled && !option.selected).map(({ label }) => label);
}

export function listControls() {
  const controls = [];
  const counts = new Map();
  elementsByKey.clear();
  for (const element of walkElements(document).take(MAX_ELEMENTS)) {
    if (controls.length >= MAX_CONTROLS) break;
    const type = isVisible(element) && getActionType(element);
    if (!type || element.matches(INOPERABLE) || submitsUserInput(element)) continue;
    if (element.parentElement?.closest('a[href], button')) continue;
    const [label, group, url] = [getLabel(element), getGroup(element), getLinkUrl(element)];
    const identity = `${group}|${label}|${url}`;
    counts.set(identity, (counts.get(identity) ?? 0) + 1);
    const key = `${identity}|${counts.get(identity)}`;
    elementsByKey.set(key, element);
    const isDisclosure = element.matches(DISCLOSURE);
    const isCommand = element.getAttributeNames().some((name) => /-(method|confirm)$/.test(name));
    for (const argument of listArguments(element, type)) {
      controls.push([type, key, group, label, argument, url, isDisclosure, isCommand]);
    }
  }
  return controls;
}

/** Scrolls to the control. Returns null if it is absent, or if another element would receive the input. */
export function revealControl(key) {
  const element = elementsByKey.get(key);
  if (!element?.isConnected) return null;
  element.scrollIntoView({ block: 'center', inline: 'nearest', behavior: 'instant' });
  const { left, top, width, height } = element.getClientRects()[0] ?? {};
  const hit = width && element.getRootNode().elementFromPoint(left + width / 2, top + height / 2);
  if (element.matches('a[target]')) element.removeAttribute('target'); // the reader has one tab
  const isSurface = height >= MIN_SURFACE_SIZE && element.parentElement?.contains(hit || null);
  return hit && (element.contains(hit) || isSurface) ? element : null;
}

/** Resolves after the next paint, with whether a timer or an animation is about to change the page. */
export async function isBusy() {
  await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
  const isShort = (animation) =>
    animation.playState === 'running' && animation.effect.getComputedTiming().endTime <= MAX_AWAITED_DELAY_MS;
  return document.readyState !== 'complete' || pendingTimers.size > 0 || document.getAnimations().some(isShort);
}

export const getScrollableHeight = () => (document.scrollingElement?.scrollHeight ?? 0) - innerHeight - scrollY;

export function listBrokenImages() {
  const isBroken = (image) => image.complete && !image.naturalWidth && image.currentSrc;
  const isShown = (image) => image.checkVisibility() && Math.max(image.width, image.height) > 1;
  return [...document.images].filter((image) => isBroken(image) && isShown(image)).map((image) => image.currentSrc);
}
