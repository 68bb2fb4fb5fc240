// Synchronous calls from the isolated world to hooks/index.js in the main world.

let callResult = null;

performance.addEventListener('browsercrawl-result', (event) => (callResult = event.detail));

/** Calls a method of the hooks. Returns null in a frame that may not run scripts. */
export function callHook(...call) {
  callResult = null;
  performance.dispatchEvent(new CustomEvent('browsercrawl-call', { detail: call }));
  return callResult;
}
