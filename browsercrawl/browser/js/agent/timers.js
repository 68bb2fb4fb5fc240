// Runs tasks, timers and animations until the page is idle.
//
// Behaviors are generators: `yield` returns control to Python, which resumes them once the network is idle.

import { hasPageChanged, recordBaseline } from './baselines.js';
import { getEventPath, queryAllDeep, roots } from './dom.js';
import { suspendRendering, waitForPaint } from './painting.js';
import { getRevision, recordChange } from './revisions.js';
import { callHook } from './rpc.js';
import { domState, guardState, isTopFrame, listeners, notes, runState } from './state.js';
import { syncState } from './sync.js';
import { findNewLines, isSampleDue, sampleChangedText } from './text.js';
import { sleep } from './util.js';

const SLICE_MS = 500; // between reports, so that a missing report means a frozen page
const MAX_LOAD_WAIT_MS = 2000; // after network idle, which implies an aborted request
const MAX_BUSY_WAIT_MS = 5000;
const MAX_NETWORK_WAITS = 20; // consecutive; a page that needs more is polling
const MAX_IDLE_TIMEOUTS = 20; // consecutive timeouts of `waitForIdle`
const MAX_RENDER_PASSES = 5;
const MAX_ANIMATION_MS = 10_000;
const GRACE_MS = 1000; // a new timer this short runs even beyond `advanceMs`
const FIRST_VIEW_GRACE_MS = 100; // keeps a countdown from finishing before the screenshot
const LOAD_WEIGHT = 4; // the request count of a frame or script that a timer adds
const AFTER_ACTION_MS = 6000;

/** Resolves once the page's queued tasks have run, or after 100 ms. */
function waitForIdle() {
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve(runState.idleTimeouts++), 100);
    const priority = runState.idleTimeouts < MAX_IDLE_TIMEOUTS ? 'background' : 'user-visible';
    const onIdle = () => {
      clearTimeout(timer);
      if (priority === 'background') runState.idleTimeouts = 0;
      resolve();
    };
    scheduler.postTask(onIdle, { priority });
  });
}

const hasAnimationListener = (target) =>
  listeners.animation.has(target) || !!target.matches?.('[onanimationend], [ontransitionend]');

/** Finishes running animations. Returns true if one has an end listener, which fires only after a paint. */
function finishAnimations() {
  let hasListener = false;
  for (const animation of [...roots].flatMap((root) => root.getAnimations())) {
    const remainingMs = animation.effect?.getComputedTiming().endTime - animation.currentTime;
    if (animation.playState !== 'running' || !(remainingMs <= MAX_ANIMATION_MS) || !animation.playbackRate)
      continue;
    if (remainingMs > runState.animationLimitMs && !guardState.isClicking) {
      runState.hasLongAnimations = true;
      continue;
    }
    animation.finish();
    if (animation.effect.target) recordChange(animation.effect.target);
    hasListener ||= [animation, ...getEventPath(animation.effect.target)].some(hasAnimationListener);
  }
  return hasListener;
}

/** Forces layout, and a paint if needed, so that fonts and backgrounds load and observers are notified. */
async function renderChanges(state) {
  document.documentElement?.getBoundingClientRect();
  if (
    finishAnimations() ||
    (isTopFrame && (state.hasObservers || !performance.getEntriesByType('paint').length))
  )
    await waitForPaint();
}

async function renderAnimations() {
  if (finishAnimations()) await waitForPaint();
}

/** Computes the styles that `content-visibility` has deferred, in slices of `SLICE_MS`. */
export async function* computeAllStyles() {
  const elements = document.getElementsByTagName('*');
  for (let index = 0; index < elements.length; index += 100) {
    elements[index].checkVisibility();
    if (performance.now() - runState.sliceStart > SLICE_MS) yield;
  }
}

/** Selects the timers to run early: those set after `afterSerial` and due within `advanceMs` of `now`. */
const createTimerFilter = (afterSerial, now, advanceMs) => ({
  afterSerial,
  budgetMs: advanceMs,
  deadline: now + advanceMs,
  graceMs: GRACE_MS,
});

/**
 * Runs the page's tasks, and its timers until none matches `timerFilter`.
 *
 * With `mayPause`, returns true early if there is new text that the next timer might remove.
 */
async function* runUntilIdle(timerFilter, render, mayPause = false) {
  for (let renderCount = 0, waitCount = 0, loadCount = domState.loadCount, checkedRevision = -1; ;) {
    await waitForIdle();
    const state = syncState();
    const startedRequests = state.requestCount + domState.loadCount;
    if (domState.loadCount > loadCount) callHook('attributeRequest', LOAD_WEIGHT);
    loadCount = domState.loadCount;
    if (
      (startedRequests !== runState.startedRequests && waitCount++ < MAX_NETWORK_WAITS) ||
      performance.now() - runState.sliceStart > SLICE_MS
    ) {
      [runState.startedRequests, runState.idleSerial] = [startedRequests, state.serial];
      yield;
    } else if (state.isBusy && runState.busyWaitMs < MAX_BUSY_WAIT_MS) {
      await sleep(10);
      runState.busyWaitMs += 10;
      runState.idleSerial = 0;
    } else if (domState.mutationCount !== runState.renderedMutations && !renderCount) {
      [runState.renderedMutations, renderCount] = [domState.mutationCount, 1];
      await render(state);
    } else {
      const shouldPause =
        (mayPause || guardState.hasSettled) && isSampleDue() && checkedRevision !== getRevision();
      const changeCount = domState.mutationCount;
      const { isPaused, isDeferred, isCapped, hasFired, jumpMs } =
        callHook('runNextTimer', { ...timerFilter, shouldPause }, runState.idleSerial) ?? {};
      if (isPaused) {
        checkedRevision = getRevision();
        if (!mayPause) sampleChangedText();
        else if (findNewLines().lines.some((line) => line.trim())) return true;
      } else if (isDeferred) {
        runState.idleSerial = state.serial;
        yield;
      } else if (hasFired) {
        timerFilter.budgetMs = Math.max(
          timerFilter.budgetMs - jumpMs,
          Math.min(timerFilter.budgetMs, timerFilter.graceMs),
        );
        timerFilter.hasFired = true;
        timerFilter.changesBeforeTimer = changeCount;
        runState.idleSerial = waitCount = 0;
      } else if (domState.mutationCount !== runState.renderedMutations && renderCount++ < MAX_RENDER_PASSES) {
        runState.renderedMutations = domState.mutationCount;
        await render(state);
      } else {
        if (isCapped && domState.mutationCount > timerFilter.changesBeforeTimer)
          notes.add(
            'a repeating timer was still changing the page when it was last run early (built-in limit)',
          );
        return false;
      }
    }
  }
}

/** Calls `action`, then runs the tasks and timers that it causes. */
export async function* performAction(action) {
  const { afterSerial, now } = callHook('beginAction');
  Object.assign(runState, { hasActed: true, idleSerial: 0 });
  if (guardState.hasSettled) sampleChangedText();
  if (!guardState.isConsenting) suspendRendering();
  action();
  yield* runUntilIdle(createTimerFilter(afterSerial, now, AFTER_ACTION_MS), renderAnimations);
}

/** Many sites defer their scripts until the mouse moves. Some ignore the first event. */
function moveMouse() {
  runState.idleSerial = 0;
  for (const clientX of [1, 2, 3]) {
    const options = { bubbles: true, clientX, clientY: 200, pointerType: 'mouse' };
    document.body?.dispatchEvent(new PointerEvent('pointermove', options));
    document.body?.dispatchEvent(new MouseEvent('mousemove', options));
  }
}

export async function* settlePage({ advanceMs }) {
  while (document.readyState !== 'complete' && runState.loadWaitMs < MAX_LOAD_WAIT_MS) {
    await Promise.race([
      sleep(50),
      new Promise((resolve) => document.addEventListener('readystatechange', resolve)),
    ]);
    runState.loadWaitMs += 50;
    if (document.readyState !== 'complete') yield;
  }
  const timerFilter = getTimerFilter(`settle ${advanceMs}`, advanceMs);
  if (advanceMs <= GRACE_MS) timerFilter.graceMs = FIRST_VIEW_GRACE_MS;
  yield* runUntilIdleWithMouseMove(timerFilter, false);
}

async function* runUntilIdleWithMouseMove(timerFilter, mayPause) {
  if (yield* runUntilIdle(timerFilter, renderChanges, mayPause)) return true;
  if (
    runState.hasMovedMouse ||
    ![window, document, document.body].some((target) => listeners.movement.has(target))
  )
    return false;
  runState.hasMovedMouse = true;
  moveMouse();
  return yield* runUntilIdle(timerFilter, renderChanges, mayPause);
}

export async function* advanceTimers({ advanceMs, isEarly, mayPause }) {
  guardState.hasSettled = !isEarly; // an early timer's navigation is a redirect or a reload, and not a link
  const timerFilter = getTimerFilter(isEarly ? 'early' : 'late', advanceMs);
  if (syncState().hasTimers || runState.hasLongAnimations) recordBaseline();
  if (runState.hasLongAnimations) {
    Object.assign(runState, { animationLimitMs: MAX_ANIMATION_MS, hasLongAnimations: false });
    await renderAnimations();
  }
  const isPaused = yield* runUntilIdleWithMouseMove(timerFilter, mayPause);
  if (timerFilter.hasFired) queryAllDeep('canvas').forEach(recordChange); // drawing causes no mutation record
  return { isPaused, hasFired: !!timerFilter.hasFired, hasChanged: hasPageChanged() };
}

const timerFilters = {};

/** Cached by `purpose`, so that a restarted behavior does not advance the clock by `advanceMs` again. */
function getTimerFilter(purpose, advanceMs) {
  timerFilters[purpose] ??= createTimerFilter(0, syncState().now, advanceMs);
  return timerFilters[purpose];
}

export async function* waitForSelector({ selector }) {
  while (isTopFrame && !queryAllDeep(selector).length) {
    await sleep(100);
    yield* runUntilIdle(createTimerFilter(0, syncState().now, GRACE_MS), renderChanges);
  }
}
