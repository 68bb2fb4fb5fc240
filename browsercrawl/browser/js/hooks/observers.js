// Tracks IntersectionObserver and ResizeObserver, which pages use for lazy loading.

import { now } from './clock.js';
import { apply, DOMRect, getBoundingRect, reportError } from './natives.js';
import { getPrivateData, pageState, queueEvent, setPrivateData } from './state.js';
import { wrapConstructor, wrapMethod } from './wrappers.js';

const observations = [];

wrapConstructor('IntersectionObserver', (observer, args) => {
  setPrivateData(observer, { __proto__: null, callback: args[0], observations: [] });
  return observer;
});
wrapMethod(IntersectionObserver.prototype, 'observe', (observe, observer, args) => {
  observe();
  const ownObservations = getPrivateData(observer)?.observations;
  if (!ownObservations) return;
  pageState.hasObservers = true;
  queueEvent('observe', args[0], observations.length);
  ownObservations[ownObservations.length] = observations[observations.length] = {
    __proto__: null,
    observer,
    target: args[0],
  };
});
for (const name of ['unobserve', 'disconnect']) {
  wrapMethod(IntersectionObserver.prototype, name, (end, observer, args) => {
    const ownObservations = getPrivateData(observer)?.observations ?? [];
    for (let index = 0; index < ownObservations.length; index++)
      if (!args[0] || ownObservations[index].target === args[0]) ownObservations[index].target = null;
    return end();
  });
}
wrapMethod(ResizeObserver.prototype, 'observe', (observe) => {
  pageState.hasObservers = true;
  return observe();
});

/** Calls an observer as if its target were visible, which saves a paint. False if it was unobserved. */
export function notifyIntersection(index) {
  const { observer, target } = observations[index];
  if (!target) return false;
  const box = getBoundingRect(target);
  const entry = {
    target,
    time: now(),
    isIntersecting: true,
    intersectionRatio: 1,
    boundingClientRect: box,
    intersectionRect: box,
    rootBounds: new DOMRect(0, 0, window.innerWidth, window.innerHeight),
  };
  try {
    apply(getPrivateData(observer).callback, observer, [[entry], observer]);
  } catch (error) {
    reportError(error);
  }
  return true;
}
