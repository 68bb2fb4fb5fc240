// Tracks the page's timers so that they can be run early, and advances the page's clock with them.

import {
  apply,
  construct,
  createDictionary,
  getSource,
  globalEval,
  max,
  min,
  Proxy,
  realNow,
  reportError,
  slice,
} from './natives.js';
import { wrapMethod } from './wrappers.js';

// A recurring callback is an animation or a poll. Past these limits it is no longer run early.
const MAX_RUNS = 400;
const MAX_SLOW_RUNS = 9;
const SLOW_RUN_MS = 1;
const MAX_REQUESTS = 20;
const MIN_RECURRING_RUNS = 3;
const LONG_JUMP_MS = 250;
const SLIDE_MS = 1500;
const FRAME_MS = 16;

export const clock = { __proto__: null, offsetMs: 0, serial: 0, isActing: false, isStopped: false };
let timers = createDictionary();
let runningTimer = null;
let lastRunStats = null;
const statsByCallback = createDictionary();
export const now = () => realNow() + clock.offsetMs;

function getTimerStats(callback, delay) {
  const source = getSource(callback);
  const key = `${delay} ${source.length} ${slice(source, 0, 60)}`;
  const stats = (statsByCallback[key] ??= {
    __proto__: null,
    hasRun: false,
    runCount: 0,
    slowRunCount: 0,
    requestCount: 0,
  });
  if (clock.isActing && !runningTimer) stats.runCount = stats.slowRunCount = stats.requestCount = 0;
  return stats;
}

const isOverLimit = ({ runCount, slowRunCount, requestCount }) =>
  runCount > MAX_RUNS || requestCount > MAX_REQUESTS || slowRunCount > MAX_SLOW_RUNS + runCount / 4;

function runTimer(timer) {
  if (clock.isStopped) return timer.cancel();
  if (timer.isInterval) timer.dueTime = now() + timer.delay;
  else delete timers[timer.key];
  runningTimer = timer;
  try {
    timer.run();
  } finally {
    runningTimer = null;
  }
}

function runTimerEarly(timer) {
  if (!timer.isInterval) timer.cancel();
  try {
    runTimer(timer);
  } catch (error) {
    reportError(error);
  }
}

function trackTimerApi(setName, clearName, keyPrefix, createTimer) {
  const clear = window[clearName];
  wrapMethod(window, setName, (schedule, _, args) => {
    const handler = args[0];
    const callback = typeof handler === 'string' ? () => globalEval(handler) : handler;
    if (typeof callback !== 'function') return schedule();
    const timer = createTimer(callback, args);
    args[0] = () => runTimer(timer);
    const id = schedule();
    timer.key = keyPrefix + id;
    timer.serial = ++clock.serial;
    timer.dueTime = now() + timer.delay;
    timer.cancel = () => apply(clear, window, [id]);
    timers[timer.key] = timer;
    return id;
  });
  wrapMethod(window, clearName, (cancel, _, args) => {
    if (typeof args[0] !== 'object') delete timers[keyPrefix + args[0]];
    return cancel();
  });
}

const makeTimerFactory = (isInterval) => (callback, args) => {
  const delay = max(args[1] | 0, 0);
  const extra = [];
  for (let index = 2; index < args.length; index++) extra[index - 2] = args[index];
  const run = () => apply(callback, window, extra);
  return { __proto__: null, run, delay, isInterval, stats: getTimerStats(callback, delay) };
};

function createFrameTimer(callback) {
  const stats = getTimerStats(callback, 'frame');
  // The first frame intervals double, so that an animation of a second or two ends in a few frames.
  const delay = stats.runCount < 9 ? FRAME_MS << min(stats.runCount, 5) : FRAME_MS;
  return { __proto__: null, run: () => callback(now()), delay, stats };
}

function createIdleTimer(callback) {
  const run = () => {
    const end = realNow() + 50;
    callback({ didTimeout: false, timeRemaining: () => max(end - realNow(), 0) });
  };
  return { __proto__: null, run, delay: FRAME_MS, stats: getTimerStats(callback, 'idle') };
}

trackTimerApi('setTimeout', 'clearTimeout', 't', makeTimerFactory(false));
trackTimerApi('setInterval', 'clearInterval', 't', makeTimerFactory(true));
trackTimerApi('requestAnimationFrame', 'cancelAnimationFrame', 'f', createFrameTimer);
trackTimerApi('requestIdleCallback', 'cancelIdleCallback', 'i', createIdleTimer);

const realDateNow = Date.now;
const dateNow = () => realDateNow() + (clock.offsetMs | 0);
wrapMethod(Date, 'now', dateNow);
wrapMethod(Performance.prototype, 'now', now);
window.Date = Date.prototype.constructor = new Proxy(Date, {
  __proto__: null,
  construct: (original, args, target) => construct(original, args.length ? args : [dateNow()], target),
});

/**
 * The earliest timer that was set after `afterSerial` and is due within `budgetMs`. A recurring timer must
 * also be due by `deadline`; otherwise the time spent waiting for the network would make it due indefinitely.
 */
export function findNextTimer({ afterSerial, budgetMs, deadline }) {
  const latest = now() + budgetMs;
  let next = null;
  for (const key in timers) {
    const timer = timers[key];
    const { serial, dueTime, stats } = timer;
    if (
      serial <= afterSerial ||
      dueTime > latest ||
      isOverLimit(stats) ||
      (stats.runCount >= MIN_RECURRING_RUNS && dueTime > deadline)
    )
      continue;
    if (!next || dueTime < next.dueTime) next = timer;
  }
  return next;
}

/** Whether a timeout or interval is pending that is no longer run early. Animation frames do not count. */
function hasCappedTimer() {
  for (const key in timers) if (key[0] === 't' && isOverLimit(timers[key].stats)) return true;
  return false;
}

/**
 * Runs the next timer that matches `timerFilter`.
 *
 * A long timer may be the timeout of a request that only DevTools can see. It is deferred until `idleSerial`
 * reaches its serial number, which means that the network has been idle since it was set.
 */
export function runNextTimer(timerFilter, idleSerial) {
  clock.isActing = false;
  const timer = findNextTimer(timerFilter);
  if (!timer) return { __proto__: null, isCapped: hasCappedTimer() };
  const jumpMs = max(timer.dueTime - now(), 0);
  const { stats, delay } = timer;
  // Such a timer may replace content. The repeated short ones are countdowns and animations.
  if (timerFilter.shouldPause && delay > (stats.hasRun ? SLIDE_MS : LONG_JUMP_MS))
    return { __proto__: null, isPaused: true };
  if (jumpMs > LONG_JUMP_MS && !stats.hasRun && timer.serial > idleSerial)
    return { __proto__: null, isDeferred: true };
  clock.offsetMs += jumpMs;
  const startTime = realNow();
  lastRunStats = stats;
  runTimerEarly(timer);
  stats.hasRun = true;
  stats.runCount += jumpMs > 1 ? 1 : 0.25;
  if (realNow() - startTime > SLOW_RUN_MS) stats.slowRunCount++;
  return { __proto__: null, hasFired: true, jumpMs };
}

/** The frequent, cheap timers, with which some pages poll their scroll position. */
export function findPollingTimers() {
  const pollingTimers = [];
  for (const key in timers) {
    const { delay, stats } = timers[key];
    if (
      delay <= 1000 &&
      stats.runCount >= MIN_RECURRING_RUNS &&
      stats.slowRunCount < stats.runCount / 3 &&
      !stats.requestCount
    )
      pollingTimers[pollingTimers.length] = timers[key];
  }
  return pollingTimers;
}

export function runPollingTimers() {
  const pollingTimers = findPollingTimers();
  for (let index = 0; index < pollingTimers.length; index++) runTimerEarly(pollingTimers[index]);
}

/** Adds `weight` to the request count of the timer that was last run early. */
export function attributeRequest(weight = 1) {
  if (lastRunStats) lastRunStats.requestCount += weight;
  lastRunStats = null;
}

export function stopClock() {
  clock.isStopped = true;
  for (const key in timers) timers[key].cancel();
  timers = createDictionary();
}
