// Clicks and hovers over controls depth first, so that what one opens is tried before the next closes it.
//
// Most controls reveal nothing, and re-rendering is expensive. Each action that finds no new URL therefore
// has a cost, in proportion to its DOM changes. The cost counts against the budget of the page and that of
// the control's shape (see `describeControl`). An action that finds a URL resets both.

import {
  actionState,
  addEndpoints,
  addResult,
  hasClicksLeft,
  reportUntried,
  runAction,
  trackDiscoveries,
} from './actions.js';
import { exploreCombinations, exploreFields, takeFieldGroups } from './choices.js';
import { isConsentControl } from './consent.js';
import { describeControl, TAB_RANK } from './control_description.js';
import { filtersContent, isPagination, showsContent, showsContentOnHover } from './control_purpose.js';
import {
  findClickables,
  findHoverables,
  gestures,
  isSafeToClick,
  SWITCHES,
  submitsForm,
  UNAVAILABLE,
} from './controls.js';
import { getAncestors, getLabel, isFloating, queryAllDeep } from './dom.js';
import { beginClicking } from './guard.js';
import { createButtonGroups, isAvailable, reopenMenu } from './menus.js';
import { recordPageTurn } from './pager.js';
import { scrollUntilStable, triggerObservers } from './scroll.js';
import { domState, guardState, listeners, notes } from './state.js';
import { computeAllStyles, performAction } from './timers.js';
import { clearTimeoutReason, recordFreeTextFields, setUnexplored } from './unexplored.js';

const SHAPE_BUDGET = { likely: 24, other: 10 };
const PAGE_BUDGET = { novel: 90, repeated: 30 };
const MAX_EMPTY_CLICKS = 4; // consecutive clicks that add text but no URL
const MAX_EMPTY_SLIDES = 8; // a carousel may have preloaded its next slides
const LARGE_PAGE_ELEMENTS = 2000; // elements
const MIN_NEW_TEXT_LENGTH = 20;
const CHOICE_ITEMS = '[role=option], [role=menuitemradio], [role=menuitemcheckbox]';

const revealState = {
  cost: 0,
  costByShape: new Map(),
  plainLinkShapes: new Set(), // shapes of links that only navigate to their href, or prefetch it
  tried: { click: new WeakSet(), hover: new WeakSet() },
};

function findCandidates({ click, hover }) {
  const querySelectors = (selectors) => (selectors.length ? queryAllDeep(selectors.join()) : []);
  return click
    ? { click: querySelectors(click), hover: querySelectors(hover) }
    : { click: findClickables(), hover: findHoverables() };
}

function isPermitted(control, options) {
  const { element, gesture, opener } = control;
  if (options.isAvoided(element)) return false;
  if (options.click) return gesture === 'hover' || !submitsForm(element);
  if (control.isTextLink) return !options.isLoggedIn && isSafeToClick(element); // it may prefetch its URL
  if (gesture === 'hover') return !options.isLoggedIn || showsContentOnHover(element);
  if (isConsentControl(element) || control.isThemeToggle || element.matches(SWITCHES)) return false; // see fields.js
  if (!isSafeToClick(element)) {
    if (!submitsForm(element)) setUnexplored(control, 'unsafe');
    return false;
  }
  const isFilterValue = element.matches(CHOICE_ITEMS) && opener && filtersContent(opener.element);
  if (!options.isLoggedIn || isFilterValue || (!element.matches(CHOICE_ITEMS) && showsContent(element)))
    return true;
  notes.add('controls with no sign that they only show content were not operated, as the crawl is logged in');
  setUnexplored(control, 'logged_in');
  return false;
}

/**
 * Whether `control` leads to content already seen. A pager is re-rendered per page, so its used buttons look
 * new.
 */
function returnsToSeenContent(control) {
  const { opener } = control;
  if (opener?.isSorter) return true; // the same rows in another order
  const hasTurnedPage = opener?.isPageNumber || (opener?.isForward && !opener.isBackward);
  if (control.isBackward && !control.isForward && hasTurnedPage) return true;
  let isInPager = control.isPageNumber;
  for (let step = opener; step && !step.isStateful; step = step.opener) {
    if (isInPager && step.label && step.label === control.label && !step.element.isConnected) return true;
    isInPager ||= step.isPageNumber || (step.isClosing && step.label !== control.label);
  }
  return false;
}

/** The controls that have become visible since the previous call, in the order in which to try them. */
function takeUntriedControls(options, opener) {
  const { candidates } = options;
  const version = domState.addedElementCount + listeners.click.size + listeners.hover.size;
  if (candidates.version !== version) Object.assign(candidates, findCandidates(options), { version });
  const controls = [];
  for (const gesture of ['hover', 'click']) {
    candidates[gesture] = candidates[gesture].filter((element) => !revealState.tried[gesture].has(element));
    for (const element of candidates[gesture]) {
      if (!element.checkVisibility() || (gesture === 'click' && element.matches(UNAVAILABLE))) continue;
      revealState.tried[gesture].add(element);
      const control = describeControl(element, gesture, opener);
      if (control && !options.unproductive.has(control.signature) && !returnsToSeenContent(control))
        controls.push(control);
    }
  }
  return controls.sort((a, b) => a.isSorter - b.isSorter || a.inTemplate - b.inTemplate || a.rank - b.rank);
}

function addCost(control, before) {
  const added = domState.addedElementCount - before.addedElementCount;
  const renderCost =
    (3 + added / 15) * Math.max(1, document.getElementsByTagName('*').length / LARGE_PAGE_ELEMENTS);
  const cost = domState.mutationCount === before.mutationCount ? 0.1 : added ? Math.min(renderCost, 35) : 1;
  revealState.cost += cost;
  revealState.costByShape.set(control.shape, (revealState.costByShape.get(control.shape) ?? 0) + cost);
}

/** Past `PAGE_BUDGET.repeated`, only likely controls and untried shapes are operated. */
function isWithinBudget(control, priority = control.priority) {
  const { shape, opener, isCosmetic } = control;
  if (isCosmetic || revealState.plainLinkShapes.has(shape)) return false;
  const shapeCost = revealState.costByShape.get(shape) ?? 0;
  const isNovel =
    priority === 'likely' ? !opener?.opener?.emptyClickCount : shapeCost < 1 && !opener?.emptyClickCount;
  if (shapeCost < SHAPE_BUDGET[priority] && revealState.cost < PAGE_BUDGET[isNovel ? 'novel' : 'repeated'])
    return true;
  return reportUntried(control, 'some controls were left untried, after many had revealed nothing');
}

/** Adds `content` to the result of `control` and of its openers. */
function recordResult(control, content, isMenu) {
  for (let current = control; current; current = current.opener) {
    // A tab or a "next" button that is empty on one page may have content on another.
    if (current.priority === 'likely' && !current.inTemplate && !content && !isMenu) continue;
    addResult(current.signature, content, current.inTemplate);
  }
}

const isOverlay = (element) =>
  [...getAncestors(element)].some(
    (ancestor) => isFloating(ancestor) || ancestor.matches('[role=menu], [popover]'),
  );

/** Performs one click or hover. Returns true if repeating it may load more. */
async function* operateControl(control, options) {
  const { element, gesture } = control;
  const isPager = gesture === 'click' && isPagination(element);
  const before = { ...domState, navigations: guardState.navigations.size };
  const getFindings = trackDiscoveries();
  const target = gesture === 'click' && element.closest('a[href]')?.href;
  const hasChanged = yield* runAction(isPager ? 'pagination' : 'click', () => {
    gestures[gesture](element);
    if (control.importsCode) domState.loadCount++;
  });
  const hasNavigated = guardState.navigations.size > before.navigations;
  if (control.isTextLink && domState.addedTextLength === before.addedTextLength)
    revealState.plainLinkShapes.add(control.shape);
  if (hasNavigated && !hasChanged && guardState.navigations.has(target))
    revealState.plainLinkShapes.add(control.shape);
  if (hasNavigated && !element.isConnected) {
    yield* performAction(() => dispatchEvent(new PopStateEvent('popstate', { state: history.state })));
  }
  // Opened content may load lazily, and a closed overlay may have prevented scrolling.
  const mayHaveGrown = getFindings().items.length > 0 || (control.isClosing && !control.opener);
  if (hasChanged) yield* mayHaveGrown ? scrollUntilStable(options.maxBatches) : triggerObservers();

  const { items: newItems, isBlocked } = getFindings();
  if (isPager) recordPageTurn(newItems);
  else if (gesture === 'click' && !hasNavigated) addEndpoints(control.endpoints, newItems);
  if (isBlocked) setUnexplored(control, 'blocked_write');
  const textLength = domState.addedTextLength - before.addedTextLength;
  const hasOpenedMenu =
    domState.addedElementCount > before.addedElementCount &&
    isOverlay(domState.lastAdded) &&
    !isOverlay(element);
  control.isOperated ??= gesture === 'click' && !isPager && !hasOpenedMenu;
  if (!isBlocked) recordResult(control, newItems.join(''), hasOpenedMenu);
  if (newItems.length) {
    control.emptyClickCount = revealState.cost = 0;
    revealState.costByShape.set(control.shape, -SHAPE_BUDGET.likely);
    return !hasNavigated;
  }
  addCost(control, before);
  control.emptyClickCount = (control.emptyClickCount ?? 0) + 1;
  if (isBlocked || hasOpenedMenu || control.isClosing) return false;
  return control.isForward
    ? hasChanged && control.emptyClickCount < MAX_EMPTY_SLIDES
    : textLength > MIN_NEW_TEXT_LENGTH && control.emptyClickCount < MAX_EMPTY_CLICKS;
}

/** Operates `control` repeatedly while it loads new content, as "more" buttons and carousels do. */
async function* operateUntilNoChange(control, options) {
  // A "more" button is often re-rendered with each batch.
  const isRerendered = control.opener?.shape === control.shape && control.mayRepeat && !control.isPageNumber;
  control.clickCount = isRerendered ? control.opener.clickCount : 0;
  for (;;) {
    if (++control.clickCount > Math.max(options.maxBatches, 1)) {
      notes.add(`a button was left after ${options.maxBatches} clicks (page.max_batches)`);
      setUnexplored(control, 'budget');
      return;
    }
    const mutationCount = domState.mutationCount;
    const mayYieldMore = yield* operateControl(control, options);
    if (domState.mutationCount > mutationCount) yield* tryNewControls(control, options);
    if (!mayYieldMore || !control.mayRepeat || !isAvailable(control) || !hasClicksLeft(control, options))
      return;
    if (control.isPageNumber && !refreshPageNumber(control)) return;
    if (control.emptyClickCount && !options.click && !isWithinBudget(control, 'likely')) return;
  }
}

/** Updates `control.label`, as some pagers renumber their buttons. Returns whether it changed. */
function refreshPageNumber(control) {
  const before = control.label;
  control.label = getLabel(control.element);
  return control.label !== before;
}

/** Operates `control` if it may be operated, after reopening its menu if necessary. */
async function* tryControl(control, options) {
  if (!options.click && !isWithinBudget(control)) return;
  if (isAvailable(control) || (!options.click && (yield* reopenMenu(control, options)))) {
    if (isPermitted(control, options) && hasClicksLeft(control, options))
      yield* operateUntilNoChange(control, options);
  } else {
    revealState.tried[control.gesture].delete(control.element);
    options.candidates[control.gesture].push(control.element);
  }
}

/** Explores the fields and controls that `opener` has made visible, or without one, those of the page. */
async function* tryNewControls(opener, options) {
  if (revealState.cost >= PAGE_BUDGET.novel && !options.click) return;
  const controls = takeUntriedControls(options, opener);
  const fieldGroups = takeFieldGroups(options);
  for (const control of controls) if (control.gesture === 'click') setUnexplored(control, 'timeout');
  let { mutationCount } = domState;
  async function* exploreChanges() {
    if (domState.mutationCount > mutationCount) yield* tryNewControls(opener, options);
    ({ mutationCount } = domState);
  }
  const getGroups = () => [
    ...fieldGroups,
    ...controls.flatMap((control) => control.menuGroups ?? []),
    ...createButtonGroups(controls, options).filter((group) => !group.isMenu),
  ];
  async function* finishChoices() {
    yield* exploreFields(fieldGroups, options, exploreChanges, false);
    if (!options.click) yield* exploreCombinations(getGroups(), options);
  }

  yield* exploreFields(fieldGroups, options, exploreChanges, true);
  const firstTab = controls.find((control) => control.rank >= TAB_RANK);
  for (const control of controls) {
    if (control === firstTab) yield* finishChoices();
    yield* tryControl(control, options);
    clearTimeoutReason(control);
  }
  if (opener && !options.click) {
    // A menu's choice is combined with the controls beside its opener, which start from its default.
    opener.menuGroups = createButtonGroups(controls, options).filter((group) => group.isMenu);
    for (const group of opener.menuGroups)
      if (group.defaultIndex >= 0) yield* group.choose(group.defaultIndex);
  }
  yield* finishChoices();
}

/** If `click` and `hover` are given, only their matches are tried. Returns results for site_cache.py. */
export async function* revealContent(parameters) {
  const options = {
    ...parameters,
    unproductive: new Set(parameters.unproductive),
    candidates: {},
    isAvoided: (element) => parameters.avoid.some((selector) => element.closest(selector)),
    markTried: (element) => Object.values(revealState.tried).forEach((tried) => void tried.add(element)),
    isPermitted: (control) => isPermitted(control, options),
  };
  guardState.hasSettled = true;
  beginClicking();
  yield* computeAllStyles();
  if (!options.click) recordFreeTextFields();
  yield* tryNewControls(null, options);
  const controlResults = [...actionState.results].map(([signature, result]) => [signature, ...result]);
  return {
    controlResults,
    hasUntried: actionState.hasUntried,
    hasAddedText: domState.addedTextLength > MIN_NEW_TEXT_LENGTH,
  };
}
