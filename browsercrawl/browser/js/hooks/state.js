// State that the hooks share, and the queue of events for the agent.

/** Events that the agent receives with its next `getState` call. */
let queuedEvents = [];
export const pageState = {
  __proto__: null,
  requestCount: 0,
  pendingTaskCount: 0,
  replyDeadline: 0,
  hasObservers: false,
};
export const queueEvent = (category, node, text) =>
  (queuedEvents[queuedEvents.length] = { __proto__: null, category, node, text });
export const hasQueuedEvents = () => queuedEvents.length > 0;

export function takeEvents() {
  const events = queuedEvents;
  queuedEvents = [];
  return events;
}

/** Data about observers, requests and elements, hidden from the page. */
const privateData = new WeakMap();
export const getPrivateData = WeakMap.prototype.get.bind(privateData);
export const setPrivateData = WeakMap.prototype.set.bind(privateData);
