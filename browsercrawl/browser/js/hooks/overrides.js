// Overrides the APIs with which a page could block the tab, navigate away, or change state after a click.

import { clock } from './clock.js';
import { DOMException, getHash, getPathname, URL } from './natives.js';
import { queueEvent } from './state.js';
import { wrapMethod, wrapSetter } from './wrappers.js';

const MAX_DIALOGS = 1000;
const MAX_OPENED_DIALOGS = 100;

let isClicking = false;
export const beginClicking = () => (isClicking = true);
let dialogCount = 0;
let lastDialogOffset = -1;

/**
 * Declines a dialog. The first one after each action is really opened: that blocks the script until Python
 * has set the initiator of the requests that follow.
 */
function declineDialog(open, result) {
  if (++dialogCount > MAX_DIALOGS) throw new DOMException('Too many dialogs', 'AbortError');
  if (lastDialogOffset !== clock.offsetMs && dialogCount <= MAX_OPENED_DIALOGS) open();
  lastDialogOffset = clock.offsetMs;
  return result;
}
wrapMethod(window, 'alert', (open) => declineDialog(open, undefined));
wrapMethod(window, 'confirm', (open) => declineDialog(open, false));
wrapMethod(window, 'prompt', (open) => declineDialog(open, null));
for (const name of ['print', 'close']) wrapMethod(window, name, () => undefined);
for (const name of ['back', 'forward']) wrapMethod(History.prototype, name, () => undefined);
wrapMethod(History.prototype, 'go', (go, _, args) => (args[0] ? undefined : go()));
for (const name of ['submit', 'requestSubmit']) {
  wrapMethod(HTMLFormElement.prototype, name, (submit) => (isClicking ? undefined : submit()));
}
delete window.fetchLater; // it would be sent during the next page's visit
wrapSetter(Document.prototype, 'cookie', () => !isClicking); // a toggled theme must not reach the next page

wrapMethod(window, 'open', (open, _, args) => {
  if (args[1] === '_self' || args[1] === '_top') return open();
  const go = (url) => url && queueEvent('popup', null, `${url}`);
  const popupLocation = {
    assign: go,
    replace: go,
    set href(url) {
      go(url);
    },
  };
  const noop = () => {};
  go(args[0]);
  return {
    focus: noop,
    blur: noop,
    close: noop,
    get location() {
      return popupLocation;
    },
    set location(url) {
      go(url);
    },
  };
});

// A client-side navigation would remove the controls that are still untried. DataCloneError is the only error
// after which routers do not fall back to loading the URL.
wrapMethod(History.prototype, 'pushState', (push, _, args) => {
  if (!isClicking || args[2] == null) return push();
  const url = new URL(args[2], document.baseURI);
  const isRoute = getHash(url) !== location.hash && (getHash(url)[1] === '/' || getHash(url)[1] === '!');
  if (getPathname(url) === location.pathname && !isRoute) return push();
  queueEvent('popup', null, `${args[2]}`);
  throw new DOMException('The page is being archived', 'DataCloneError');
});
