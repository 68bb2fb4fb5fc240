// DOM helpers that cross shadow roots and tolerate clobbered properties.

export const SITE_TEMPLATE =
  'nav, aside, [role=banner], [role=navigation], [role=contentinfo], :is(header, footer):not(:is(main, article) *)';
export const MAX_TRAVERSED_ELEMENTS = 3000;

export const roots = new Set();

export const queryAllDeep = (selector) => [...roots].flatMap((root) => [...root.querySelectorAll(selector)]);
// A form's fields shadow its properties of the same name (DOM clobbering), and `children` is a common name.
export const getChildElements = (node) =>
  node instanceof Element ? Reflect.get(Element.prototype, 'children', node) : node.children;
export const getParent = (node) =>
  Reflect.get(Node.prototype, 'parentElement', node) ?? node.parentNode?.host ?? null;

export function* getAncestors(element) {
  for (let node = element; node; node = getParent(node)) yield node;
}

/** The targets of an event that bubbles up from `element`. */
export function getEventPath(element) {
  const withRoot = (node) => (node.parentNode instanceof ShadowRoot ? [node, node.parentNode] : node);
  return [...[...getAncestors(element)].flatMap(withRoot), document, window];
}

export const getShadowRoots = () => [...roots].filter((root) => root.host?.isConnected);

export const getScrollingElement = () => document.scrollingElement ?? document.documentElement;

export function getLabel(element) {
  const text =
    element.getAttribute('aria-label') || element.textContent.trim() || element.value || element.title;
  return `${text || element.querySelector('[alt]')?.alt || ''}`.slice(0, 200).replace(/\s+/g, ' ').trim();
}

export const getIdAndClasses = (element) => `${element.id} ${element.getAttribute('class') ?? ''}`;

export const isFloating = (element) =>
  element.matches('dialog, [role=dialog], [role=alertdialog], [aria-modal=true]') ||
  /fixed|sticky/.test(getComputedStyle(element).position);
