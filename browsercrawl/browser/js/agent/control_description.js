// Classifies a control for reveal.js: which controls it resembles, and how likely it is to load content.

import { pointsBackward } from './control_purpose.js';
import { getHandlerSources, isTextLink, isThemeToggle, MENU_ITEMS, PAGERS, STATEFUL } from './controls.js';
import { getIdAndClasses, getLabel, getParent, SITE_TEMPLATE } from './dom.js';
import { hashString, memoize } from './util.js';

const FORWARD_LABEL = /next|more\b|forward|slide|carousel|gallery|^[›»→>❯▶] /i;
// Controls that cause an expensive re-render and load nothing.
const COSMETIC_LABEL = /full.?screen|zoom.?(in|out)|rotate|\b(print|copy)(\b|b)/i;
const SELECTED = '[aria-selected=true], [aria-checked=true], [aria-pressed=true], .active, .selected';
const PAGE_NUMBER = /^(.*\b(page|seite|página|pagina) )?\d{1,4}$/i;
const SORTERS = ':is(th, [role=columnheader]):is([aria-sort], [class*=sort i], [class*=orderable i])';
const DISCLOSURES = 'summary, [aria-expanded]:not([role=tab]), [aria-haspopup], [role=treeitem]';
const CLOSE_LABEL = /close|dismiss|cancel|backdrop|^[×✕x]$/i;
const LOADING_CODE = /fetch\(|import\(|XMLHttp|ajax|\.src\b|src:|href|open\(|pushState|location/;

const getInlineScriptHash = memoize(() =>
  hashString([...document.scripts].map((script) => script.text.slice(0, 5000)).join()),
);

/** The element that contains a set of alternatives, ignoring a wrapper such as `li`. */
function getContainer(element) {
  const parent = getParent(element);
  const isWrapper =
    parent?.childElementCount === 1 && parent.textContent.trim() === element.textContent.trim();
  return isWrapper ? getParent(parent) : parent;
}

/** The selected tab or option beside `element`. It is not a control to try, but it is their default. */
function describeSelectedSibling(element, opener) {
  const sibling =
    element.matches(`${MENU_ITEMS}, [role=tab]`) &&
    getContainer(element)?.querySelector('[aria-selected=true]');
  if (!sibling) return null;
  const state = { isSelected: true, isMenuItem: sibling.matches(MENU_ITEMS), endpoints: new Set() };
  return { element: sibling, gesture: 'click', opener, label: getLabel(sibling), ...state };
}

/** The controls from this rank on may remove the others. */
export const TAB_RANK = 4;

function getRank(element, gesture, { isLast, isStateful, isPageNumber }) {
  if (gesture === 'hover') return 0;
  if (isLast) return TAB_RANK + 1;
  if (element.role === 'tab') return TAB_RANK;
  return isStateful ? 3 : isPageNumber ? 2 : 1;
}

/**
 * Controls with the same tag, class, role and handlers have the same `shape`. The same control on another
 * page has the same `signature`. `opener` is the control that made this one visible.
 */
export function describeControl(element, gesture, opener) {
  const handlers = getHandlerSources(element, gesture);
  if (!handlers) return null;
  const label = getLabel(element);
  const path = [element, getParent(element)].map((node) => `${node?.localName}.${node?.classList[0]}`);
  const shape = hashString([gesture, path, element.role, handlers.own].join());
  const identity = [element.id, label, Object.values(element.dataset ?? {}), element.getAttribute('href')];
  const name = label.length < 40 ? label : '';
  const words = `${name} ${getIdAndClasses(element)}`;
  const [isStateful, isForward] = [element.matches(STATEFUL), FORWARD_LABEL.test(words)];
  const matchesName = (pattern) => pattern.test(label) || pattern.test(getIdAndClasses(element));
  const isBackward = !element.matches(MENU_ITEMS) && pointsBackward(element);
  const isClosing = isBackward || matchesName(CLOSE_LABEL);
  const isMenuItem = element.matches(MENU_ITEMS);
  const isLink = element.matches('[role=link]');
  const isPageNumber =
    gesture === 'click' &&
    !isStateful &&
    !isMenuItem &&
    PAGE_NUMBER.test(label) &&
    !FORWARD_LABEL.test(label);
  const inTemplate = !!element.closest(SITE_TEMPLATE) && !element.closest(PAGERS); // pagers are often in a `nav`
  const isSorter = !isStateful && !!element.closest(SORTERS);
  const description = /\p{L}/u.test(label) ? name : getIdAndClasses(element);
  const isLikely =
    isStateful || isMenuItem || isForward || isLink || isPageNumber || LOADING_CODE.test(handlers.own);
  return {
    element,
    gesture,
    opener,
    label,
    shape,
    inTemplate,
    isForward,
    isBackward,
    isClosing,
    isPageNumber,
    isSorter,
    isStateful,
    isMenuItem,
    container: getContainer(element),
    selectedSibling: describeSelectedSibling(element, opener),
    isAlternative:
      !!label && (isMenuItem || !(isForward || isClosing || isLink || element.matches(DISCLOSURES))),
    isSelected: element.matches(SELECTED) || (isMenuItem && label === opener?.label),
    isTextLink: gesture === 'hover' && isTextLink(element),
    isThemeToggle: gesture === 'click' && isThemeToggle(element),
    isCosmetic:
      COSMETIC_LABEL.test(description) &&
      !(isStateful || isMenuItem || isForward) &&
      !LOADING_CODE.test(handlers.own),
    endpoints: new Set(),
    signature: hashString(
      [
        shape,
        identity,
        inTemplate ? handlers.all.length : [handlers.all.length, getInlineScriptHash()],
      ].join(),
    ),
    priority: isLikely && !isClosing ? 'likely' : 'other',
    mayRepeat:
      gesture === 'click' && !(isStateful || isMenuItem || isLink || isSorter || element.role === 'treeitem'),
    rank: getRank(element, gesture, { isLast: isLink || isClosing, isStateful, isPageNumber }),
    importsCode: handlers.all.includes('import('),
  };
}
