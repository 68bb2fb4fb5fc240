// Counts the DOM changes that could be visible.

import { roots } from './dom.js';

const MAX_CHANGED_NODES = 1000;
const NOT_RENDERED = 'script, meta, title, noscript, link:not([rel~=stylesheet])';

export const snapshotState = {
  viewport: null,
  page: null,
  revision: 0,
  comparedRevision: 0,
  changedNodes: new Set(),
};
const observedRoots = new WeakSet();
const changeObserver = new MutationObserver(recordMutations);

export function recordChange(node) {
  snapshotState.revision++;
  snapshotState.changedNodes.add(
    snapshotState.changedNodes.size < MAX_CHANGED_NODES ? node : document.documentElement,
  );
}

function recordMutations(records) {
  const isRendered = (node) => !(node instanceof Element ? node : node.parentElement)?.closest(NOT_RENDERED);
  for (const { type, target, addedNodes, removedNodes } of records) {
    if (!isRendered(target)) continue;
    if (type !== 'childList' || [...removedNodes].some(isRendered)) recordChange(target);
    for (const node of addedNodes) if (isRendered(node)) recordChange(node);
  }
}

/** A number that grows with each change that could be visible. */
export function getRevision() {
  for (const root of roots) {
    if (observedRoots.has(root)) continue;
    observedRoots.add(root);
    changeObserver.observe(root, { childList: true, subtree: true, attributes: true, characterData: true });
    if (snapshotState.page && root.host) recordChange(root);
  }
  recordMutations(changeObserver.takeRecords());
  return snapshotState.revision;
}
