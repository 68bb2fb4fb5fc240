// Tracks the page's requests and asynchronous tasks. No timer is run early while one is pending.

import { attributeRequest, clock } from './clock.js';
import {
  addListener,
  createDictionary,
  indexOf,
  Promise,
  promiseThen,
  realNow,
  realSetTimeout,
  slice,
  uncurry,
} from './natives.js';
import { getPrivateData, pageState, queueEvent, setPrivateData } from './state.js';
import { wrapConstructor, wrapMethod, wrapSetter } from './wrappers.js';

const MAX_TASK_MS = 3000;
const REPLY_TIMEOUT_MS = 400;
const MAX_POLLS = 25; // per endpoint; later requests no longer defer timers

let pollCounts = createDictionary();
export const resetPollCounts = () => (pollCounts = createDictionary());

function recordRequest(resource, body) {
  const url = typeof resource === 'string' ? resource : `${resource?.url ?? resource}`;
  const endpoint = slice(url, 0, indexOf(`${url}?`, '?'));
  attributeRequest();
  queueEvent('request', null, `${url} ${typeof body === 'string' ? slice(body, -2000) : ''}`);
  if ((pollCounts[endpoint] = (pollCounts[endpoint] ?? 0) + 1) <= MAX_POLLS) pageState.requestCount++;
}

wrapMethod(window, 'fetch', (send, _, args) => {
  if (clock.isStopped) return new Promise(() => {}); // a rejection could cause endless retries
  recordRequest(args[0], args[1]?.body);
  return send();
});
wrapMethod(XMLHttpRequest.prototype, 'open', (open, request, args) => {
  setPrivateData(request, args[1]);
  return open();
});
wrapMethod(XMLHttpRequest.prototype, 'send', (send, request, args) => {
  if (clock.isStopped) return undefined;
  recordRequest(getPrivateData(request), args[0]);
  return send();
});
wrapMethod(Navigator.prototype, 'sendBeacon', (send) => {
  attributeRequest();
  return send();
});
wrapMethod(WebSocket.prototype, 'send', (send) => {
  if (clock.isActing) pageState.replyDeadline = realNow() + REPLY_TIMEOUT_MS;
  return send();
});
wrapSetter(HTMLImageElement.prototype, 'src', (_, url) => {
  if (typeof url === 'string' && url.length < 2000) queueEvent('request', null, url);
});

function beginTask() {
  let isOpen = true;
  const end = () => {
    if (isOpen) pageState.pendingTaskCount--;
    isOpen = false;
  };
  pageState.pendingTaskCount++;
  realSetTimeout(end, MAX_TASK_MS);
  return end;
}

function trackPromises(owner, names) {
  for (const name of names) {
    wrapMethod(owner, name, (start) => {
      const promise = start();
      const end = beginTask();
      promiseThen(promise, end, end);
      return promise;
    });
  }
}

function trackEvents(owner, name, endEventTypes) {
  wrapMethod(owner, name, (start) => {
    const task = start();
    const end = beginTask();
    for (let index = 0; index < endEventTypes.length; index++) addListener(task, endEventTypes[index], end);
    return task;
  });
}

trackPromises(window.WebAssembly, ['compile', 'compileStreaming', 'instantiate', 'instantiateStreaming']);
trackPromises(window, ['createImageBitmap']);
trackPromises(Response.prototype, ['blob']);
trackPromises(Blob.prototype, ['text', 'arrayBuffer']);
trackPromises(window.SubtleCrypto?.prototype, ['decrypt', 'deriveKey', 'digest', 'importKey']);
trackPromises(window.CacheStorage?.prototype, ['open', 'match']);
trackPromises(window.Cache?.prototype, ['add', 'addAll', 'match', 'put']);
trackEvents(IDBFactory.prototype, 'open', ['success', 'error', 'blocked']);
trackEvents(IDBDatabase.prototype, 'transaction', ['complete', 'abort']);

wrapMethod(window.ServiceWorkerContainer?.prototype, 'register', (start) => {
  const promise = start();
  const end = beginTask();
  const awaitActivation = (registration) => {
    const worker = registration.installing ?? registration.waiting;
    if (!worker) return end();
    return addListener(
      worker,
      'statechange',
      () => (worker.state === 'activated' || worker.state === 'redundant') && end(),
    );
  };
  promiseThen(promise, awaitActivation, end);
  return promise;
});

export const workers = [];
export const terminateWorker = uncurry(Worker.prototype.terminate);

// A worker's timers cannot be run early, so its first message is awaited in real time.
for (const name of ['Worker', 'SharedWorker']) {
  wrapConstructor(name, (worker) => {
    const end = beginTask();
    const onMessage = () => {
      end();
      pageState.replyDeadline = realNow() + REPLY_TIMEOUT_MS / 4;
    };
    if (name === 'Worker') workers[workers.length] = worker;
    else pageState.hasSharedWorkers = true;
    addListener(worker.port ?? worker, 'message', onMessage);
    addListener(worker, 'error', end);
    return worker;
  });
}
wrapMethod(Worker.prototype, 'postMessage', (post) => {
  pageState.replyDeadline = realNow() + REPLY_TIMEOUT_MS;
  return post();
});
