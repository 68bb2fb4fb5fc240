// Entry point of the hooks, which run in the main world before the page's own scripts. The agent calls them
// through events on `performance`, the only event target whose listeners survive document.open().

import {
  attributeRequest,
  clock,
  findNextTimer,
  findPollingTimers,
  now,
  runNextTimer,
  runPollingTimers,
  stopClock,
} from './clock.js';
import { featureUses } from './features.js';
import { reportJqueryHandlers, reportReactHoverHandlers } from './listeners.js';
import {
  addListener,
  CustomEvent,
  dispatchToAgent,
  FocusEvent,
  getDetail,
  indexOf,
  realNow,
} from './natives.js';
import { notifyIntersection } from './observers.js';
import { beginClicking } from './overrides.js';
import { resetPollCounts, terminateWorker, workers } from './pending_tasks.js';
import { hasQueuedEvents, pageState, takeEvents } from './state.js';

const ACTION_INTERVAL_MS = 300; // for throttled event handlers

const hookMethods = {
  __proto__: null,
  runNextTimer,
  runPollingTimers,
  attributeRequest,
  notifyIntersection,
  reportReactHoverHandlers,
  getFeatureUses: () => featureUses,
  getState() {
    const events = takeEvents();
    const serialized = [];
    for (let index = 0; index < events.length; index++) {
      const { category, node, text } = events[index];
      try {
        if (node && indexOf(`${text}`, '.event.dispatch') > 0) reportJqueryHandlers(node);
        if (node)
          dispatchToAgent(new FocusEvent('browsercrawl-node', { __proto__: null, relatedTarget: node }));
        serialized[serialized.length] = [category, !!node, text];
      } catch {
        // `node` is not an EventTarget
      }
    }
    const isBusy = pageState.pendingTaskCount > 0 || realNow() < pageState.replyDeadline;
    return {
      ...pageState,
      isBusy,
      serial: clock.serial,
      now: now(),
      hasTimers: !!findNextTimer({ afterSerial: 0, budgetMs: Infinity, deadline: Infinity }),
      hasPollingTimers: findPollingTimers().length > 0,
      events: serialized,
      hasMoreEvents: hasQueuedEvents(),
    };
  },
  beginAction() {
    clock.isActing = true;
    clock.offsetMs += ACTION_INTERVAL_MS;
    resetPollCounts();
    return { afterSerial: clock.serial, now: now() };
  },
  beginClicking,
  deactivate() {
    stopClock();
    for (let index = 0; index < workers.length; index++) terminateWorker(workers[index]);
  },
};

addListener(performance, 'browsercrawl-call', (event) => {
  const call = getDetail(event);
  const detail = hookMethods[call[0]](call[1], call[2]);
  dispatchToAgent(new CustomEvent('browsercrawl-result', { __proto__: null, detail }));
});
