// Applies the events that the main-world hooks have queued to the state of the agent.

import { recordNavigation } from './guard.js';
import { addRoot, flushMutations } from './outlinks.js';
import { callHook } from './rpc.js';
import { domState, listeners, observedElements, recordDiscovery } from './state.js';

let receivedNodes = [];

performance.addEventListener('browsercrawl-node', (event) => receivedNodes.push(event.relatedTarget));

/** Cache-busting parameters, which would make a repeated request count as a new URL. */
const CACHE_BUSTER = /\b(_|draw|nocache|cb|rand|random)(=|":)[\d.]+/g;

function addObservedElement(index, element) {
  observedElements.set(index, element);
  domState.mutationCount++; // the observer is notified only once a frame is painted
}

/** Processes queued hook events and DOM mutations. Returns the state of the main world. */
export function syncState() {
  receivedNodes = [];
  const state = callHook('getState');
  let nodeIndex = 0;
  for (const [category, hasNode, text] of state?.events ?? []) {
    const node = hasNode ? receivedNodes[nodeIndex++] : null;
    if (category === 'root') addRoot(node);
    else if (category === 'observe') addObservedElement(text, node);
    else if (category === 'request') recordDiscovery(text.replace(CACHE_BUSTER, ''));
    else if (category === 'popup') recordNavigation(text, true);
    else listeners[category].set(node, (listeners[category].get(node) ?? '') + text);
  }
  flushMutations();
  return state?.hasMoreEvents ? syncState() : state;
}
