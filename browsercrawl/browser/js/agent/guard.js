// Cancels and records the page's navigations, so that the scope rules decide on them, and discards the state
// that clicks write.

import { roots } from './dom.js';
import { outlinkObserver } from './outlinks.js';
import { suspendRendering } from './painting.js';
import { callHook } from './rpc.js';
import { domState, guardState, isTopFrame, notes, recordDiscovery, runState } from './state.js';
import { stripFragment } from './util.js';

const MAX_INTERCEPTED_NAVIGATIONS = 1000;

const isHashRoute = (url) => /#[/!]/.test(url);

/** Makes the proxy attribute later requests to `initiator`, a value of Python's `Initiator`. */
export function* setInitiator(initiator) {
  if (runState.initiator === initiator) return;
  runState.nextInitiator = initiator;
  yield;
}

export function recordNavigation(reference, isLink) {
  const url = URL.parse(reference, document.baseURI)?.href;
  if (!url || guardState.navigations.has(url)) return;
  if (guardState.navigations.size >= MAX_INTERCEPTED_NAVIGATIONS) {
    notes.add(
      `only ${MAX_INTERCEPTED_NAVIGATIONS} of the URLs that scripts navigated to were kept (built-in limit)`,
    );
    return;
  }
  guardState.navigations.set(url, isLink);
  recordDiscovery(url);
}

/** Sends a consent choice that is a form or a link with fetch(), and requests a reload. */
function sendConsentRequest({ destination, formData }) {
  const request = formData ? { method: 'POST', body: new URLSearchParams(formData) } : {};
  fetch(destination.url, { ...request, mode: 'no-cors', credentials: 'include' }).catch(() => {});
  domState.loadCount++;
  guardState.isReloadRequested = true;
}

function onNavigate(event) {
  const { url, sameDocument } = event.destination;
  if (sameDocument) {
    const isAnotherPage =
      stripFragment(url) !== stripFragment(location.href) || (isHashRoute(url) && url !== location.href);
    if (isAnotherPage && event.navigationType === 'push') recordNavigation(url, true);
    if (guardState.isClicking && event.hashChange && isHashRoute(url)) {
      recordNavigation(url, true);
      event.preventDefault();
    }
    return;
  }
  if (!isTopFrame && !guardState.isClicking && !guardState.isDeactivated) return;
  event.preventDefault();
  const isForm =
    event.formData || (event.sourceElement?.closest('form') && !event.sourceElement.closest('a'));
  const isReload = stripFragment(url) === stripFragment(location.href) && !isForm;
  if (isReload) guardState.isReloadRequested = isTopFrame && !guardState.hasSettled;
  else if (guardState.isConsenting) sendConsentRequest(event);
  else if (event.formData) notes.add('the page tried to submit a form, which was not sent');
  else if (!(isForm && guardState.isClicking)) {
    recordNavigation(url, guardState.isClicking || event.downloadRequest !== null || guardState.hasSettled);
  }
}
window.navigation?.addEventListener('navigate', onNavigate);

function getStorages() {
  try {
    return [localStorage, sessionStorage];
  } catch {
    return []; // an opaque origin
  }
}

function stopEvent(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

/** Blocks form submission, and saves the storage so that `restoreStorage` can undo what clicks write. */
export function beginClicking() {
  if (guardState.isClicking) return;
  guardState.isClicking = true;
  guardState.savedStorage = getStorages().map((storage) => [storage, Object.entries(storage)]);
  const onSubmit = (event) => guardState.isDispatchingSubmit || stopEvent(event);
  for (const target of [window, ...roots]) target.addEventListener('submit', onSubmit, true);
  callHook('beginClicking');
}

function restoreStorage() {
  for (const [storage, entries] of guardState.savedStorage) {
    const before = new Map(entries);
    for (const key of Object.keys(storage)) if (!before.has(key)) storage.removeItem(key);
    for (const [key, value] of entries) if (storage.getItem(key) !== value) storage.setItem(key, value);
  }
}

/**
 * Stops the page's timers and blocks its network access, as it stays in the tab until the next navigation.
 */
export function deactivatePage() {
  const create = (tag) => document.createElementNS('http://www.w3.org/1999/xhtml', tag);
  const policy = Object.assign(create('meta'), {
    httpEquiv: 'Content-Security-Policy',
    content: "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'",
  });
  guardState.isDeactivated = true;
  callHook('deactivate');
  outlinkObserver.disconnect();
  restoreStorage();
  suspendRendering('display: none');
  (document.head ?? document.documentElement?.appendChild(create('head')))?.append(policy);
  window.addEventListener('visibilitychange', stopEvent, true);
  window.onbeforeunload = window.onunload = window.onpagehide = null;
}
