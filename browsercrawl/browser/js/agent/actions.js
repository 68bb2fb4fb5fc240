// Performs the actions of the `reveal` behavior, counts them, and determines what each has found.

import { setInitiator } from './guard.js';
import { discoveries, domState, notes, runState } from './state.js';
import { performAction } from './timers.js';
import { setUnexplored } from './unexplored.js';
import { hashString, stripFragment } from './util.js';

export const actionState = {
  count: 0,
  hasUntried: false,
  /** For site_cache.py: by signature, the hash of what a control found, and whether the site shares it. */
  results: new Map(),
};

/** A request's discovery is its URL, a space and its body. An embed's is markup, and has no URL here. */
const parseDiscoveryUrl = (item) =>
  item[0] === '<' ? null : URL.parse(item.split(' ')[0], document.baseURI);

/** Controls that request the same endpoint may depend on each other's state. */
export function addEndpoints(endpoints, items) {
  for (const url of items.map(parseDiscoveryUrl).filter(Boolean)) {
    const segments = url.pathname.split('/');
    endpoints.add(`${url.origin}/${segments.length > 2 ? segments[1] : ''} ${segments.length}`);
  }
}

export function addResult(signature, content, isShared) {
  const sum = actionState.results.get(signature)?.[0] ?? 0;
  actionState.results.set(signature, [(sum + hashString(content)) | 0, isShared]);
}

export function reportUntried(control, note) {
  notes.add(note);
  actionState.hasUntried = true;
  setUnexplored(control, 'budget');
  return false;
}

export const hasClicksLeft = (control, { maxClicks }) =>
  actionState.count < maxClicks ||
  reportUntried(control, `controls were left untried after ${maxClicks} clicks (page.max_clicks)`);

/** Call before an action. The returned function lists the discoveries since, without blocked requests. */
export function trackDiscoveries() {
  const [discoveryCount, blockedCount] = [discoveries.length, runState.blockedUrls.length];
  return () => {
    const blockedUrls = new Set(runState.blockedUrls.slice(blockedCount));
    const all = discoveries.slice(discoveryCount);
    const items = all.filter((item) => !blockedUrls.has(stripFragment(parseDiscoveryUrl(item)?.href ?? '')));
    return { items, isBlocked: !items.length && all.length > 0 };
  };
}

/** Calls `action` as `initiator`, and waits for its requests. Returns whether the DOM has changed. */
export async function* runAction(initiator, action) {
  yield* setInitiator(initiator);
  const [discoveryCount, mutationCount] = [discoveries.length, domState.mutationCount];
  actionState.count++;
  yield* performAction(action);
  if (discoveries.length > discoveryCount) yield; // the next action could cancel these requests
  return domState.mutationCount > mutationCount;
}
