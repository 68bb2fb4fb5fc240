// Entry point of the agent, which runs in an isolated world of each frame. Defines the methods that Python
// calls. Arguments and results are JSON.

import { serializeAnchors } from './anchors.js';
import { compareWithBaselines, updateBaselines } from './baselines.js';
import { handleConsent } from './consent.js';
import { getShadowRoots } from './dom.js';
import { isDocumentTruncated } from './element_limit.js';
import { describeFeatures, markVisibleControls } from './features.js';
import { beginClicking, deactivatePage } from './guard.js';
import { createPageUrlResolver } from './hash_routes.js';
import { addRoot, extractConstructedCss, links, markup } from './outlinks.js';
import { clearSuspendRule, waitForPaint } from './painting.js';
import { readStorage, serializeSnapshot } from './replay_state.js';
import { revealContent } from './reveal.js';
import { describeLinks, followRoute } from './routes.js';
import { restoreScrollPositions, scrollPage } from './scroll.js';
import { expandScrollContainer, restoreScrollContainer } from './scroll_container.js';
import { typeInSearchBox } from './search.js';
import { guardState, MAX_LINKS, notes, runState } from './state.js';
import { syncState } from './sync.js';
import { getStructureHash } from './template.js';
import { takeUnreadText } from './text.js';
import { advanceTimers, settlePage, waitForSelector } from './timers.js';
import { listUnexplored } from './unexplored.js';
import './storage.js';

const behaviors = {
  settle: settlePage,
  linger: advanceTimers,
  waitFor: waitForSelector,
  consent: handleConsent,
  scroll: scrollPage,
  reveal: revealContent,
  route: followRoute,
  search: typeInSearchBox,
};
let activeBehavior = null;

const agentMethods = {
  restoreScrollPositions,
  beginClicking,
  takeUnreadText,
  compareWithBaselines,
  updateBaselines,
  describeLinks,
  markVisibleControls,
  getStructureHash,
  expandScrollContainer,
  restoreScrollContainer,

  async resumeRendering() {
    clearSuspendRule();
    await waitForPaint();
  },

  /** Run the behavior `name` until it has to wait for the network, or until it ends. */
  async resumeBehavior(name, options, initiator, newlyBlockedUrls) {
    runState.blockedUrls.push(...newlyBlockedUrls);
    if (activeBehavior?.name !== name) activeBehavior = { name, generator: behaviors[name](options) };
    Object.assign(runState, {
      sliceStart: performance.now(),
      hasActed: false,
      initiator,
      nextInitiator: null,
    });
    const { done, value } = syncState() ? await activeBehavior.generator.next() : { done: true };
    if (done) activeBehavior = null;
    const report = {
      isDone: done,
      result: value,
      hasActed: runState.hasActed,
      hasTimers: syncState()?.hasTimers || runState.hasLongAnimations,
    };
    report.nextInitiator = runState.nextInitiator;
    return {
      ...report,
      isReloadRequested: guardState.isReloadRequested && done,
      isRenderingSuspended: !!runState.suspendRule,
      notes: [...notes],
    };
  },

  describeDocument() {
    syncState();
    return {
      title: document.title.slice(0, 2000),
      elementCount: document.getElementsByTagName('*').length,
      closedRootCount: getShadowRoots().filter((root) => root.mode === 'closed').length,
      base: document.baseURI,
      storage: readStorage(),
      snapshot: serializeSnapshot(),
    };
  },

  finishPage() {
    const state = syncState();
    extractConstructedCss();
    const resolvePageUrl = createPageUrlResolver();
    const features = describeFeatures();
    deactivatePage();
    return {
      features,
      url: location.href,
      origin: location.origin,
      base: document.baseURI,
      title: document.title.slice(0, 2000),
      meta: Array.from(document.querySelectorAll('meta[name][content]'), (meta) => [meta.name, meta.content]),
      links: [...new Set([...links].map(resolvePageUrl))],
      anchors: serializeAnchors(),
      isTruncated: isDocumentTruncated(),
      notes: [...notes],
      unexplored: listUnexplored(),
      hasMoreLinks: links.size >= MAX_LINKS,
      markup: [...markup].join(''),
      navigations: [...guardState.navigations].map(([url, isLink]) => [resolvePageUrl(url), isLink]),
      hasSharedWorkers: !!state?.hasSharedWorkers,
    };
  },
};

const replaceLoneSurrogates = (_, value) => (typeof value === 'string' ? value.toWellFormed() : value);

globalThis.agent = {
  addRoot,
  call: async (method, args) =>
    JSON.stringify((await agentMethods[method](...args)) ?? null, replaceLoneSurrogates),
};
