// Follows a link through the page's client-side router, and returns by the session history.

import { gestures, isSafeToClick } from './controls.js';
import { getParent, queryAllDeep } from './dom.js';
import { suspendRendering, waitForPaint } from './painting.js';
import { discoveries, domState, guardState, isTopFrame } from './state.js';
import { performAction } from './timers.js';
import { sleep, stripFragment } from './util.js';

const TRAVERSAL_TIMEOUT_MS = 2000;
const FILE_PATH = /\.(?!html?$)[a-z]\w{1,4}$/i;
const OTHER_WINDOW_LINKS = '[download], [target]:not([target=""], [target=_self], [target=_top])';

/** Links of one shape are alike in whether a router handles them. */
function getShape(link) {
  const extension = link.pathname.match(/\.\w+$/)?.[0];
  return [link.getAttributeNames(), link.classList[0], getParent(link)?.localName, extension].join();
}

const listAnchors = () => queryAllDeep('a[href]').filter((link) => link instanceof HTMLAnchorElement);

/** Maps the URL of each link to its shape, or to null if the link must not be followed. */
export function describeLinks(avoid) {
  const shapes = {};
  for (const link of listAnchors()) {
    const url = stripFragment(link.href);
    const isExcluded = link.matches(OTHER_WINDOW_LINKS) || avoid.some((selector) => link.closest(selector));
    shapes[url] ??= isExcluded ? null : getShape(link);
  }
  return shapes;
}

function findLink(url, avoid) {
  const links = listAnchors().filter(
    (link) =>
      stripFragment(link.href) === url &&
      !link.matches(OTHER_WINDOW_LINKS) &&
      !avoid.some((selector) => link.closest(selector)) &&
      isSafeToClick(link),
  );
  return links.find((link) => link.checkVisibility()) ?? links[0];
}

/** The target is rendered without layout, so that it prefetches no links and loads no lazy images. */
async function* navigateWithoutLayout(navigate) {
  yield* performAction(() => {
    suspendRendering('display: none');
    navigate();
  });
  yield; // a route's code is loaded by import(), which the hooks do not see
  yield* performAction(() => suspendRendering('display: none'));
}

/** Returns whether a script took over the click from the browser. */
async function* clickLink(link) {
  let isDefaultPrevented = false;
  const click = new MouseEvent('click', { bubbles: true, cancelable: true, composed: true, view: window });
  yield* navigateWithoutLayout(() => (isDefaultPrevented = !link.dispatchEvent(click)));
  return isDefaultPrevented;
}

/** A router's requests can depend on what it has prefetched, so the link is shown and hovered over first. */
async function* approachAndClick(link) {
  suspendRendering();
  link.scrollIntoView({ block: 'center', behavior: 'instant' });
  await waitForPaint();
  yield* performAction(() => gestures.hover(link));
  return yield* clickLink(link);
}

/** Runs only the router's own code: an element of ours has no listeners, and no class that one could match. */
async function* clickSyntheticLink(url) {
  const link = Object.assign(document.createElement('a'), { href: url });
  document.body.append(link);
  const isHandled = yield* clickLink(link);
  link.remove();
  return isHandled;
}

/** For a router that handles only its own link components. Returns whether it loaded and rendered a page. */
async function* pushHistoryEntry(url) {
  const [elementCount, discoveryCount] = [domState.addedElementCount, discoveries.length];
  yield* navigateWithoutLayout(() => {
    history.pushState(null, '', url);
    dispatchEvent(new PopStateEvent('popstate', { state: null }));
  });
  return domState.addedElementCount > elementCount && discoveries.length > discoveryCount;
}

async function* returnToEntry(key) {
  if (navigation.currentEntry.key === key) return;
  suspendRendering('display: none');
  await Promise.race([navigation.traverseTo(key).finished.catch(() => {}), sleep(TRAVERSAL_TIMEOUT_MS)]);
  yield* navigateWithoutLayout(() => {});
}

/** By URL, since a behavior is restarted if requests follow its end. */
const routeResults = new Map();

/** Without `mayUseElement`, none of the page's elements is clicked. */
export async function* followRoute({ url, avoid, mayUseElement }) {
  if (!isTopFrame || !navigation.currentEntry) return null;
  if (routeResults.has(url)) return routeResults.get(url);
  guardState.hasSettled = true;
  const [startKey, startUrl] = [navigation.currentEntry.key, stripFragment(location.href)];
  const isAtStart = () => stripFragment(location.href) === startUrl;
  const link = mayUseElement && findLink(url, avoid);
  const isHandled = yield* link ? approachAndClick(link) : clickSyntheticLink(url);
  const isRouted = isHandled
    ? !isAtStart()
    : !FILE_PATH.test(new URL(url).pathname) && (yield* pushHistoryEntry(url));
  yield* returnToEntry(startKey);
  routeResults.set(url, { isRouted, hasReturned: isAtStart() });
  return routeResults.get(url);
}
