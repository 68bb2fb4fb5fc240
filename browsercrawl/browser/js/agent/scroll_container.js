// Expands the container in which a page's main content scrolls, for the full-page screenshot.

import { getAncestors, getScrollingElement } from './dom.js';

const MIN_AREA_FRACTION = 0.25; // of the viewport

let expansion = null;

function findElementAt(x, y) {
  let element = document.elementFromPoint(x, y);
  for (let inner; (inner = element?.shadowRoot?.elementFromPoint(x, y)) && inner !== element;)
    element = inner;
  return element;
}

const getArea = (element) => element.clientWidth * Math.min(element.clientHeight, innerHeight);

function findMainContainer() {
  const isContainer = (element) =>
    element.scrollHeight > element.clientHeight + 1 &&
    element !== getScrollingElement() &&
    getArea(element) >= MIN_AREA_FRACTION * innerWidth * innerHeight &&
    /auto|scroll/.test(getComputedStyle(element).overflowY);
  return [0.5, 0.3, 0.7]
    .flatMap((fraction) => [...getAncestors(findElementAt(innerWidth * fraction, innerHeight / 2))])
    .filter(isContainer)
    .sort((a, b) => getArea(b) - getArea(a))[0];
}

/** Returns whether there is such a container. Animations set the heights, so the DOM does not change. */
export function expandScrollContainer() {
  const container = findMainContainer();
  if (!container) return false;
  const [hiddenHeight, { scrollTop }] = [container.scrollHeight - container.clientHeight, container];
  const heights = Array.from(getAncestors(container), (element) => [
    element,
    element === document.documentElement
      ? innerHeight
      : Number.parseFloat(getComputedStyle(element).height) || 0,
  ]);
  const animations = heights.map(([element, height]) =>
    element.animate({ minHeight: `${height + hiddenHeight}px` }, { fill: 'forwards' }),
  );
  expansion = { container, scrollTop, animations };
  return true;
}

export function restoreScrollContainer() {
  for (const animation of expansion?.animations ?? []) animation.cancel();
  expansion?.container.scrollTo({ top: expansion.scrollTop, behavior: 'instant' });
  expansion = null;
}
