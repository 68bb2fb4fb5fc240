// Explores finite choices: each value from the default state, and then combinations of values.
//
// A choice group has a `label`, a `valueCount`, a `defaultIndex` (-1 if unknown), the `endpoints` that it has
// requested, and a generator `choose(index)`, which returns false if its control is gone. Fields and sets of
// buttons or menu items are all groups. A state is a list of `[group, index]`; other groups have their default.

import {
  actionState,
  addEndpoints,
  addResult,
  hasClicksLeft,
  reportUntried,
  trackDiscoveries,
} from './actions.js';
import { createFieldGroup, findFields, getRefusalReason, hasEffect } from './fields.js';
import { pagerState, rewindPager, walkPager } from './pager.js';
import { scrollUntilStable } from './scroll.js';
import { clearTimeoutReason, setUnexplored } from './unexplored.js';

const MAX_EARLY_VALUES = 12; // of one field, before the page's buttons get their turn
const EARLY_CLICK_FRACTION = 0.5; // of page.max_clicks
const MAX_EMPTY_GROUPS = 4; // consecutive fields of one shape
const MAX_EMPTY_STATES = 2; // after which groups count as independent of each other, or of the pager
const MAX_COMBINED_GROUPS = 12;
const EMPTY_NOTE = 'some controls were left untried, after many had revealed nothing';

const choiceState = {
  takenKeys: new Set(),
  emptyCountByShape: new Map(),
  groupIds: new Map(),
  visited: new Set(),
  combinationCount: 0,
};

/** The groups of the fields that have become usable since the previous call. */
export function takeFieldGroups(options) {
  const groups = [];
  for (const [key, field] of options.click ? [] : findFields()) {
    if (choiceState.takenKeys.has(key)) continue;
    choiceState.takenKeys.add(key);
    if (options.isAvoided(field.element) || !hasEffect(field.element)) continue;
    const group = createFieldGroup(key, field, options);
    if (options.unproductive.has(group.signature)) continue;
    const reason = getRefusalReason(field.element, options);
    setUnexplored(group, reason ?? 'timeout');
    if (!reason) groups.push(group);
  }
  return groups;
}

const listOtherIndexes = ({ valueCount, defaultIndex }) =>
  [...Array(valueCount).keys()].filter((index) => index !== defaultIndex);

function getStateKey(state, isPaged) {
  const { groupIds } = choiceState;
  for (const [group] of state) if (!groupIds.has(group)) groupIds.set(group, groupIds.size);
  return `${state.map(([group, index]) => `${groupIds.get(group)}=${index}`).sort()} ${isPaged}`;
}

async function* restoreDefault(group) {
  if (group.defaultIndex >= 0) yield* group.choose(group.defaultIndex);
}

/** Returns what setting `state` has found, or null if a control is gone or its request was blocked. */
async function* applyState(state, options) {
  const getFindings = trackDiscoveries();
  for (const [group, index] of state) {
    if (yield* group.choose(index)) continue;
    setUnexplored(group, 'removed');
    return null;
  }
  const { items, isBlocked } = getFindings();
  if (isBlocked) setUnexplored(state.at(-1)[0], 'blocked_write');
  else if (items.length) yield* scrollUntilStable(options.maxBatches);
  return isBlocked ? null : getFindings().items;
}

/** Tries the first values of a field. `exploreChanges()` operates the controls that a value has added. */
async function* exploreField(group, options, exploreChanges) {
  const emptyCount = choiceState.emptyCountByShape.get(group.shape) ?? 0;
  const indexes = listOtherIndexes(group);
  group.isStarted = true;
  if (emptyCount >= MAX_EMPTY_GROUPS && indexes.length === 1) {
    addResult(group.signature, '', false);
    return reportUntried(group, EMPTY_NOTE);
  }
  let content = '';
  for (const index of indexes.slice(0, MAX_EARLY_VALUES)) {
    if (!hasClicksLeft(group, options)) return undefined;
    const getFindings = trackDiscoveries();
    const items = yield* applyState([[group, index]], options);
    if (!items) return yield* restoreDefault(group);
    choiceState.visited.add(getStateKey([[group, index]], false));
    addEndpoints(group.endpoints, items);
    yield* exploreChanges();
    content += getFindings().items.join('');
  }
  yield* restoreDefault(group);
  yield* exploreChanges();
  addResult(group.signature, content, false);
  choiceState.emptyCountByShape.set(group.shape, content ? 0 : emptyCount + 1);
  group.isProductive = !!content;
  if (indexes.length <= MAX_EARLY_VALUES) return clearTimeoutReason(group);
  return content || reportUntried(group, EMPTY_NOTE);
}

/** With `isEarly`, stops while enough of page.max_clicks is left for the page's other controls. */
export async function* exploreFields(groups, options, exploreChanges, isEarly) {
  for (const group of groups) {
    if (isEarly && actionState.count > options.maxClicks * EARLY_CLICK_FRACTION) return;
    if (!group.isStarted) yield* exploreField(group, options, exploreChanges);
  }
}

/** Partitions `groups`, so that those with a common endpoint are in one cluster. */
function clusterByEndpoint(groups) {
  let clusters = [];
  for (const group of groups) {
    const isRelated = (cluster) => cluster.some((other) => !other.endpoints.isDisjointFrom(group.endpoints));
    clusters = [
      ...clusters.filter((cluster) => !isRelated(cluster)),
      [...clusters.filter(isRelated).flat(), group],
    ];
  }
  return clusters;
}

function* generateSubsets(groups, size) {
  if (!size) return yield [];
  for (const [index, group] of groups.entries())
    for (const rest of generateSubsets(groups.slice(index + 1), size - 1)) yield [group, ...rest];
}

function* generateStates([group, ...others]) {
  if (!group) return yield [];
  for (const index of listOtherIndexes(group))
    for (const rest of generateStates(others)) yield [[group, index], ...rest];
}

function hasCombinationsLeft(subset, { maxCombinations }) {
  if (subset.length === 1 || choiceState.combinationCount++ < maxCombinations) return true;
  const note = `choices were combined only ${maxCombinations} times (page.max_combinations)`;
  for (const group of subset) reportUntried(group, note);
  return false;
}

/**
 * Tries the states in which exactly `subset` differs from the default. Returns whether any found a URL.
 * `changedGroups` are those that are not at their default.
 */
async function* exploreSubset(subset, changedGroups, options) {
  let [hasFound, hasFoundPages, stateCount] = [false, false, 0];
  for (const state of generateStates(subset)) {
    const isPaged = subset.every((group) => group.isPaged);
    const key = getStateKey(state, isPaged);
    if (choiceState.visited.has(key)) continue;
    if (subset.length > 1 && !hasFound && stateCount >= MAX_EMPTY_STATES) break;
    if (!hasClicksLeft(subset[0], options) || !hasCombinationsLeft(subset, options)) break;
    choiceState.visited.add(key).add(getStateKey(state, false));
    stateCount++;
    for (const group of changedGroups.difference(new Set(subset))) yield* restoreDefault(group);
    changedGroups.clear();
    for (const group of subset) changedGroups.add(group);
    const items = yield* applyState(state, options);
    if (!items) break;
    const getPagerFindings = trackDiscoveries();
    if (isPaged) yield* walkPager(subset[0], options);
    hasFoundPages ||= getPagerFindings().items.length > 0;
    hasFound ||= hasFoundPages || items.length > 0;
    if (subset.length === 1 && !hasFoundPages && stateCount >= MAX_EMPTY_STATES) subset[0].isPaged = false;
  }
  if (subset.length === 1 && stateCount && !hasFoundPages) subset[0].isPaged = false;
  return hasFound;
}

async function* exploreCluster(cluster, changedGroups, options) {
  for (const group of cluster) group.isPaged ??= !group.endpoints.isDisjointFrom(pagerState.endpoints);
  if (cluster.some((group) => group.isPaged)) yield* rewindPager(cluster[0], options);
  for (const group of cluster) {
    // Each button of a set has been clicked, but perhaps while another set was not at its default.
    const isShared = cluster.some((other) => other !== group && !other.isStarted && !other.isMenu);
    if (group.isStarted || group.isPaged || isShared) yield* exploreSubset([group], changedGroups, options);
    clearTimeoutReason(group);
  }
  for (let size = 2, hasFound = true; hasFound && size <= cluster.length; size++) {
    hasFound = false;
    for (const subset of generateSubsets(cluster.slice(0, MAX_COMBINED_GROUPS), size)) {
      if (yield* exploreSubset(subset, changedGroups, options)) hasFound = true;
      if (choiceState.combinationCount > options.maxCombinations) return;
    }
  }
  for (const group of cluster.slice(MAX_COMBINED_GROUPS))
    reportUntried(
      group,
      `only ${MAX_COMBINED_GROUPS} choices were combined with each other (built-in limit)`,
    );
}

/** Tries the remaining values of the productive `groups`, their combinations, and the pager of each state. */
export async function* exploreCombinations(groups, options) {
  for (const cluster of clusterByEndpoint(groups.filter((group) => group.isProductive))) {
    const changedGroups = new Set(cluster);
    yield* exploreCluster(cluster, changedGroups, options);
    for (const group of changedGroups)
      if (actionState.count < options.maxClicks) yield* restoreDefault(group);
  }
}
