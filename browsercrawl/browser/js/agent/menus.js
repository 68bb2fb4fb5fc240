// Reopens menus that close on a choice, and turns sets of buttons or menu items into choice groups.

import { hasClicksLeft, runAction } from './actions.js';
import { findClickables, gestures, MENU_ITEMS, UNAVAILABLE } from './controls.js';
import { getLabel } from './dom.js';

const MAX_GROUP_SIZE = 30; // more buttons are a list of items

export const isAvailable = ({ element, gesture }) =>
  element.checkVisibility() && (gesture === 'hover' || !element.matches(UNAVAILABLE));

const isShown = (element) => element.checkVisibility();

/** Points `control` to the element among `candidates` that has replaced its own. */
function replaceElement(control, candidates) {
  const { localName, role } = control.element;
  control.element =
    candidates.find(
      (element) =>
        element.localName === localName && element.role === role && getLabel(element) === control.label,
    ) ?? control.element;
}

/** Operates the opener of `control` again, if a choice has hidden it. Returns whether it is now available. */
export async function* reopenMenu(control, options) {
  const { opener } = control;
  const mayReopen =
    opener && (control.isMenuItem || !(opener.isPageNumber || opener.isForward || opener.isClosing));
  if (!mayReopen || opener.hasFailedToReopen || control.isClosing || control.gesture === 'hover')
    return false;
  if (isShown(control.element) || !hasClicksLeft(control, options)) return false;
  const before = new Set(findClickables().filter(isShown));
  if (control.isMenuItem && !control.element.isConnected) {
    replaceElement(
      control,
      [...before].filter((element) => element.matches(MENU_ITEMS)),
    ); // it may still be open
    if (isShown(control.element)) return isAvailable(control);
  }
  if (!isShown(opener.element) && !(yield* reopenMenu(opener, options))) return false;
  if (!isAvailable(opener)) return false;
  yield* runAction('click', () => gestures[opener.gesture](opener.element));
  const shown = findClickables().filter((element) => !before.has(element) && isShown(element));
  if (!isShown(control.element)) replaceElement(control, shown);
  opener.hasFailedToReopen = !isShown(control.element);
  opener.isMenuOpener ||= !opener.hasFailedToReopen;
  if (!opener.hasFailedToReopen) shown.forEach(options.markTried);
  return isAvailable(control);
}

function createGroup(members, options) {
  const [{ opener }] = members;
  const emptyMembers = members.filter((member) => !member.endpoints.size);
  // The default value is marked as selected, or else it is the only one whose request the page had made.
  const defaultMember =
    members.find((member) => member.isSelected) ?? (emptyMembers.length === 1 && emptyMembers[0]);
  const isMenu = members[0].isMenuItem || !!opener?.isMenuOpener;
  let currentIndex = -1;
  return {
    label: (isMenu && opener?.label) || members.map((member) => member.label).join(' / '),
    isMenu: isMenu && !!opener,
    isProductive: true,
    valueCount: members.length,
    defaultIndex: members.indexOf(defaultMember),
    endpoints: new Set(members.flatMap((member) => [...member.endpoints])),
    async *choose(index) {
      const member = members[index];
      if (index === currentIndex) return true;
      if (!isMenu && !member.element.isConnected) replaceElement(member, findClickables().filter(isShown));
      if (!isShown(member.element)) yield* reopenMenu(member, options);
      if (!isShown(member.element) || !options.isPermitted(member)) return false;
      yield* runAction('click', () => gestures.click(member.element));
      currentIndex = index;
      return true;
    },
  };
}

/** The groups of sibling `controls` that have been clicked and have made requests. */
export function createButtonGroups(controls, options) {
  const alternatives = controls.filter((control) => control.isOperated && control.isAlternative);
  const groups = [];
  for (const members of Map.groupBy(alternatives, (control) => control.container).values()) {
    const [first] = members;
    if (!members.some((member) => member.endpoints.size)) continue;
    if (first.selectedSibling) members.unshift(first.selectedSibling);
    if (members.length < 2 || (members.length > MAX_GROUP_SIZE && !first.isMenuItem)) continue;
    if (first.group?.valueCount !== members.length) first.group = createGroup(members, options);
    groups.push(first.group);
  }
  return groups;
}
