// Reports event listeners and shadow roots to the agent: they show where clicking and scrolling can have an
// effect.

import { recordFeatureUse } from './features.js';
import { createDictionary, getSource, indexOf, ownKeys, slice, uncurry } from './natives.js';
import { getPrivateData, pageState, queueEvent, setPrivateData } from './state.js';
import { wrapMethod, wrapSetter } from './wrappers.js';

const EVENT_CATEGORIES = createDictionary();
for (const type of ['click', 'mousedown', 'mouseup', 'pointerdown', 'pointerup', 'toggle', 'hashchange'])
  EVENT_CATEGORIES[type] = 'click';
for (const type of ['mouseenter', 'mouseover', 'pointerenter', 'pointerover'])
  EVENT_CATEGORIES[type] = 'hover';
for (const type of ['change', 'input']) EVENT_CATEGORIES[type] = 'change';
for (const type of ['scroll', 'scrollend', 'wheel']) EVENT_CATEGORIES[type] = 'scroll';
for (const type of ['mousemove', 'pointermove']) EVENT_CATEGORIES[type] = 'movement';
for (const type of ['animationend', 'transitionend', 'finish']) EVENT_CATEGORIES[type] = 'animation';
for (const type of ['beforeunload', 'unload', 'pagehide']) EVENT_CATEGORIES[type] = 'unload';

function recordListener(target, type, listener) {
  const category = typeof type === 'string' && listener && EVENT_CATEGORIES[type];
  if (category === 'unload') return false; // it would run during the next page's visit
  if (type === 'mouseover' && target) recordReactRoot(target);
  if (category)
    queueEvent(
      category,
      target ?? window,
      typeof listener === 'function' ? slice(getSource(listener), 0, 1500) : '',
    );
  return true;
}

wrapMethod(EventTarget.prototype, 'addEventListener', (add, target, args) => {
  if (args[0] === 'scroll' && (args[2] === true || args[2]?.capture)) pageState.capturesScroll = true;
  if (args[0] === 'popstate' || args[0] === 'navigate') recordFeatureUse('router');
  return recordListener(target, args[0], args[1]) ? add() : undefined;
});
for (const type in EVENT_CATEGORIES) {
  for (const owner of [window, Document.prototype, HTMLElement.prototype, Animation.prototype]) {
    wrapSetter(owner, `on${type}`, (target, listener) => recordListener(target, type, listener));
  }
}

wrapMethod(Element.prototype, 'attachShadow', (attach) => {
  const root = attach();
  queueEvent('root', root);
  return root;
});

/** jQuery registers one listener for all its handlers, and stores their selectors in its own data. */
export function reportJqueryHandlers(target) {
  const events = window.jQuery?._data?.(target, 'events');
  for (const type in events ?? {}) {
    // The agent tracks no unload listeners: `recordListener` drops them.
    if (!EVENT_CATEGORIES[type] || EVENT_CATEGORIES[type] === 'unload') continue;
    for (let index = 0; index < events[type].length; index++) {
      const { selector, handler } = events[type][index];
      queueEvent(
        EVENT_CATEGORIES[type],
        target,
        selector ? `matches(\`${selector}\`)` : slice(getSource(handler), 0, 1500),
      );
    }
  }
}

const REACT_ROOT = '__reactContainer$';
const HOVER_HANDLERS = ['onMouseEnter', 'onMouseOver', 'onPointerEnter', 'onPointerOver'];
const querySelectorAll = uncurry(Document.prototype.querySelectorAll);
/** React stores handlers in a property of each element, whose name is random for each copy of React. */
const propsNames = createDictionary();

function recordReactRoot(target) {
  const keys = ownKeys(target);
  for (let index = 0; index < keys.length; index++) {
    if (typeof keys[index] === 'string' && indexOf(keys[index], REACT_ROOT) === 0)
      propsNames[`__reactProps$${slice(keys[index], REACT_ROOT.length)}`] = true;
  }
}

export function reportReactHoverHandlers() {
  for (const name in propsNames) {
    // A router's links have hover handlers too, but only to prefetch.
    const elements = querySelectorAll(document, 'body :not(a, svg *), a:is(:has(img), [data-state], [aria-describedby])');
    for (let index = 0; index < elements.length; index++) {
      const props = elements[index][name];
      for (let handlerIndex = 0; props && handlerIndex < HOVER_HANDLERS.length; handlerIndex++) {
        const handler = props[HOVER_HANDLERS[handlerIndex]];
        if (!handler || getPrivateData(elements[index])) continue;
        setPrivateData(elements[index], true);
        recordListener(elements[index], 'mouseenter', handler);
      }
    }
  }
}
