// Pages through a list again after a choice has changed it, and returns to its first page.

import { addEndpoints, hasClicksLeft, runAction, trackDiscoveries } from './actions.js';
import { isPagination, pointsBackward } from './control_purpose.js';
import { findClickables, gestures, isSafeToClick, UNAVAILABLE } from './controls.js';
import { getLabel } from './dom.js';

const MAX_EMPTY_PAGES = 2;

export const pagerState = { endpoints: new Set(), turnCount: 0 };

export function recordPageTurn(items) {
  pagerState.turnCount++;
  addEndpoints(pagerState.endpoints, items);
}

const findButtons = ({ isAvoided }) =>
  findClickables()
    .filter((element) => element.checkVisibility() && !element.matches(UNAVAILABLE) && !isAvoided(element))
    .filter((element) => isPagination(element) && isSafeToClick(element))
    .map((element) => ({
      element,
      number: getLabel(element).match(/(\d+)$/)?.[1],
      isBack: pointsBackward(element),
    }));

const clickButton = ({ element }) => runAction('pagination', () => gestures.click(element));

export async function* rewindPager(group, options) {
  for (; pagerState.turnCount > 0 && hasClicksLeft(group, options); pagerState.turnCount--) {
    const buttons = findButtons(options);
    const button = buttons.find(({ number }) => number === '1') ?? buttons.find(({ isBack }) => isBack);
    if (!button || !(yield* clickButton(button)) || button.number) break;
  }
  pagerState.turnCount = 0;
}

export async function* walkPager(group, options) {
  for (let page = 2, emptyCount = 0; page <= options.maxBatches + 1 && emptyCount < MAX_EMPTY_PAGES; page++) {
    const buttons = findButtons(options);
    const button =
      buttons.find(({ number }) => +number === page) ??
      buttons.find(({ number, isBack }) => !number && !isBack);
    if (!button || !hasClicksLeft(group, options)) break;
    const getFindings = trackDiscoveries();
    yield* clickButton(button);
    const { items } = getFindings();
    recordPageTurn(items);
    emptyCount = items.length ? 0 : emptyCount + 1;
  }
  yield* rewindPager(group, options);
}
