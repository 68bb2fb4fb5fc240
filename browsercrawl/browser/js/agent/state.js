// Per-document state that the modules of the agent share.

export const MAX_LINKS = 100_000;
export const MAX_MARKUP_LENGTH = 20_000_000;
const SHORT_ANIMATION_MS = 2000; // a longer one may hide a notice, so it waits for `advanceTimers`

/** For each event category, a map from event target to the source text of its listeners. */
export const listeners = {
  click: new Map(),
  hover: new Map(),
  change: new Map(),
  scroll: new Map(),
  animation: new Map(),
  movement: new Map(),
};
/** The targets of IntersectionObservers, by their index in hooks/observers.js. */
export const observedElements = new Map();

export const notes = new Set();
export const isTopFrame = window === window.top;

const discoverySet = new Set();
/** The distinct links, embeds and requests so far, in order. An action's result is what it appends. */
export const discoveries = [];
export const domState = {
  mutationCount: 0,
  loadCount: 0,
  addedElementCount: 0,
  addedTextLength: 0,
  markupLength: 0,
  base: '',
  references: new Set(),
};

export function recordDiscovery(item) {
  if (!discoverySet.has(item)) discoveries.push(item);
  discoverySet.add(item);
}

export const guardState = {
  hasSettled: false,
  isConsenting: false,
  isClicking: false,
  isDispatchingSubmit: false,
  isDeactivated: false,
  isReloadRequested: false,
  navigations: new Map(),
  savedStorage: [],
};

export const runState = {
  sliceStart: 0,
  hasActed: false,
  idleSerial: 0,
  startedRequests: 0,
  renderedMutations: -1,
  loadWaitMs: 0,
  busyWaitMs: 0,
  idleTimeouts: 0,
  animationLimitMs: SHORT_ANIMATION_MS,
  hasLongAnimations: false,
  blockedUrls: [], // of the requests that the request policy has blocked, in order
};
