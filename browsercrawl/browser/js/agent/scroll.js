// Scrolls only where the page monitors scrolling: to observed elements, and through panes (scroll containers)
// with a listener. Events are dispatched synchronously, so that no frame is painted per step.

import { hasPageChanged, recordBaseline } from './baselines.js';
import { getAncestors, getParent, getScrollingElement, MAX_TRAVERSED_ELEMENTS, queryAllDeep } from './dom.js';
import { scanForDeclarativeRoots } from './outlinks.js';
import { callHook } from './rpc.js';
import { discoveries, domState, guardState, listeners, notes, observedElements } from './state.js';
import { syncState } from './sync.js';
import { performAction } from './timers.js';

const MAX_SCROLL_STEPS = 2000; // in one pane
const MAX_EMPTY_STEPS = 150; // consecutive steps without a new URL, after which the step size grows
const MAX_OBSERVED_ELEMENTS = 5000;
const AXES = [
  {
    offset: 'scrollTop',
    contentSize: 'scrollHeight',
    visibleSize: 'clientHeight',
    key: 'top',
    positions: new WeakMap(),
  },
  {
    offset: 'scrollLeft',
    contentSize: 'scrollWidth',
    visibleSize: 'clientWidth',
    key: 'left',
    positions: new WeakMap(),
  },
];

const scrollState = { batchCount: 0, startPositions: new Map(), triggered: new Map() };

const isScrollable = (pane) =>
  AXES.some(({ contentSize, visibleSize }) => pane[visibleSize] && pane[contentSize] > pane[visibleSize] + 1);

function saveScrollPosition(pane) {
  if (!scrollState.startPositions.has(pane))
    scrollState.startPositions.set(pane, { top: pane.scrollTop, left: pane.scrollLeft });
}

function dispatchScrollEvents(pane) {
  const isPage = pane === getScrollingElement();
  for (const type of ['scroll', 'scrollend'])
    (isPage ? document : pane).dispatchEvent(new Event(type, { bubbles: isPage }));
}

function findMonitoredPanes(state) {
  const panes = new Set(queryAllDeep('[onscroll]:not(body)'));
  let monitorsPage = state.hasPollingTimers || document.body?.hasAttribute('onscroll');
  for (const target of listeners.scroll.keys()) {
    if (target instanceof Element) panes.add(target);
    monitorsPage ||= [window, document, document.body, document.documentElement].includes(target);
  }
  if (state.capturesScroll || (state.hasPollingTimers && !isScrollable(getScrollingElement()))) {
    // The listener's target is unknown, so every scrollable pane is a candidate.
    const candidates = queryAllDeep('div, main, section, article, ul');
    if (candidates.length > MAX_TRAVERSED_ELEMENTS)
      notes.add(
        `only ${MAX_TRAVERSED_ELEMENTS} elements were searched for scrollable panes (built-in limit)`,
      );
    for (const pane of candidates.slice(0, MAX_TRAVERSED_ELEMENTS)) {
      if (isScrollable(pane) && /auto|scroll/.test(getComputedStyle(pane).overflow)) panes.add(pane);
    }
  }
  const inner = [...panes].filter(
    (pane) => pane !== getScrollingElement() && pane.isConnected && isScrollable(pane),
  );
  return monitorsPage ? [...inner, getScrollingElement()] : inner;
}

/** Scrolls `pane` from its last position to its current end. Returns false if it was already there. */
async function* scrollAlongAxis(pane, { offset, contentSize, visibleSize, key, positions }) {
  const end = pane[contentSize] - pane[visibleSize];
  const sign = key === 'left' && getComputedStyle(pane).direction === 'rtl' ? -1 : 1;
  const isFirst = !positions.has(pane) && key === 'top';
  let position = positions.get(pane) ?? 0;
  if (position >= end - 1 && !isFirst) return false;
  saveScrollPosition(pane);
  let stepSize = Math.max(pane[visibleSize] * 0.9, 50);
  for (let stepCount = 1, emptyStepCount = 0; ; stepCount++) {
    const before = discoveries.length;
    position = stepCount < MAX_SCROLL_STEPS ? Math.min(position + stepSize, end) : end;
    yield* performAction(() => {
      pane.scrollTo({ [key]: sign * position, behavior: 'instant' });
      pane.dispatchEvent(
        new WheelEvent('wheel', { bubbles: true, [key === 'top' ? 'deltaY' : 'deltaX']: stepSize }),
      );
      dispatchScrollEvents(pane);
      callHook('runPollingTimers');
    });
    if (position >= end) break;
    if (stepCount === MAX_SCROLL_STEPS - 1)
      notes.add(`a pane was scrolled to its end after ${MAX_SCROLL_STEPS} stops (built-in limit)`);
    emptyStepCount = discoveries.length > before ? 0 : emptyStepCount + 1;
    if (emptyStepCount > MAX_EMPTY_STEPS) stepSize *= 1.5;
  }
  positions.set(pane, Math.max(end, Math.abs(pane[offset])));
  return true;
}

/** The position of `element` in its content, independent of scroll offsets. */
function getContentPosition(element) {
  const { top, left } = element.getBoundingClientRect();
  let position = top + left;
  for (const pane of getAncestors(element)) position += pane.scrollTop + pane.scrollLeft;
  return Math.round(position / 10);
}

/** Reports each observed element as visible, and again if it has moved, as the sentinel of a feed does. */
export async function* triggerObservers() {
  let hasTriggered = false;
  if (observedElements.size > MAX_OBSERVED_ELEMENTS)
    notes.add(
      `only ${MAX_OBSERVED_ELEMENTS} of the elements that the page watches were shown (built-in limit)`,
    );
  for (const [index, element] of [...observedElements].slice(0, MAX_OBSERVED_ELEMENTS)) {
    if (!element.isConnected || !element.checkVisibility()) continue;
    const last = scrollState.triggered.get(index);
    if (last && (!last.hadEffect || (last.position === getContentPosition(element) && !last.hasRequested)))
      continue;
    for (const pane of getAncestors(getParent(element))) saveScrollPosition(pane);
    element.scrollIntoView({ block: 'nearest', inline: 'nearest', behavior: 'instant' });
    const [position, mutationCount, discoveryCount] = [
      getContentPosition(element),
      domState.mutationCount,
      discoveries.length,
    ];
    yield* performAction(() => callHook('notifyIntersection', index) || observedElements.delete(index));
    const hasRequested = discoveries.length > discoveryCount;
    scrollState.triggered.set(index, {
      position,
      hasRequested,
      hadEffect: hasRequested || domState.mutationCount > mutationCount,
    });
    hasTriggered = true;
  }
  return hasTriggered;
}

export function restoreScrollPositions() {
  for (const [pane, startPosition] of scrollState.startPositions) {
    if (pane.scrollTop === startPosition.top && pane.scrollLeft === startPosition.left) continue;
    pane.scrollTo({ ...startPosition, behavior: 'instant' });
    dispatchScrollEvents(pane);
  }
}

/** Repeats scrolling while the page grows, for at most `maxBatches` rounds. */
export async function* scrollUntilStable(maxBatches) {
  for (let hasMoved = true; hasMoved && getScrollingElement();) {
    const state = syncState();
    if (scrollState.batchCount > maxBatches) {
      notes.add(`scrolling stopped after ${maxBatches} batches (page.max_batches)`);
      return;
    }
    hasMoved = yield* triggerObservers();
    for (const pane of findMonitoredPanes(state)) {
      for (const axis of AXES) if (yield* scrollAlongAxis(pane, axis)) hasMoved = true;
    }
    if (hasMoved) scrollState.batchCount++;
  }
}

const describeScrollListeners = () => [...listeners.scroll.values()].join();

/** Returns whether the page has changed. */
export async function* scrollPage({ maxBatches }) {
  guardState.hasSettled = true;
  scanForDeclarativeRoots();
  if (getScrollingElement() && (observedElements.size || findMonitoredPanes(syncState()).length))
    recordBaseline();
  // A listener that a timer added after the last pass has received no scroll events yet.
  if (scrollState.listeners !== describeScrollListeners())
    for (const axis of AXES) axis.positions = new WeakMap();
  yield* scrollUntilStable(maxBatches);
  scrollState.listeners = describeScrollListeners();
  if (scrollState.startPositions.size) yield* performAction(restoreScrollPositions);
  return hasPageChanged();
}
