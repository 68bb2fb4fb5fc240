// Finds the fields that have a finite set of values, as choice groups (see choices.js).

import { runAction, trackDiscoveries } from './actions.js';
import { isConsentControl } from './consent.js';
import { filtersContent, isPagination, namesUserValue } from './control_purpose.js';
import {
  gestures,
  getHandlerSources,
  isSafeToClick,
  isSmall,
  isThemeToggle,
  namesUnsafeAction,
  STATEFUL,
} from './controls.js';
import { getAncestors, getIdAndClasses, getLabel, getParent, queryAllDeep } from './dom.js';
import { isFiniteGetForm, submitGetForm } from './get_forms.js';
import { getFieldLabel } from './unexplored.js';
import { hashString } from './util.js';

const RADIOS = 'input[type=radio], [role=radio]';
const FIELDS = `select, ${RADIOS}, input[type=checkbox], [role=checkbox], [role=switch]`;
const DATA_ENTRY_FIELDS = 'textarea, input:is([type=password], [type=email], [type=tel], [type=file])';
const MAX_BUTTON_DISTANCE = 3; // ancestors between a field and the button that applies it

const isChecked = (element) => element.checked ?? element.ariaChecked === 'true';

/** A custom widget may hide its native field, and show only the label. */
const isUsable = (element) =>
  !element.matches(':disabled, [aria-disabled=true], input[aria-hidden=true]') &&
  ([element, ...(element.labels ?? [])].some((node) => node.checkVisibility()) ||
    (isFiniteGetForm(element.form) && element.form.checkVisibility()));

/** Identifies a field across re-renders, in which the counts in its label may change. */
const getIdentity = (element) =>
  element.matches('input, select') && element.name
    ? `${element.name}=${element.getAttribute('value')}`
    : getFieldLabel(element).replace(/\(\d[\d,. ]*\)/g, '');

function describeSelect(select) {
  const options = [...select.options].filter((option) => option.selected || !option.matches(':disabled'));
  return {
    values: options.map((option) => option.value),
    getIndex: () => options.findIndex((option) => option.selected),
    setIndex(index) {
      select.selectedIndex = options[index].index;
      for (const type of ['input', 'change'])
        select.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
    },
  };
}

const describeRadios = (radios) => ({
  values: radios.map(getIdentity),
  getIndex: () => radios.findIndex(isChecked),
  setIndex: (index) => gestures.click(radios[index]),
});

function describeToggle(element) {
  let clickCount = 0; // a plain button does not expose its state
  return {
    values: ['off', 'on'],
    getIndex: () => (element.matches(FIELDS) ? +isChecked(element) : clickCount % 2),
    setIndex() {
      clickCount++;
      gestures.click(element);
    },
  };
}

function getOwner(element) {
  if (!element.matches(RADIOS)) return element;
  return element.name || element.closest('[role=radiogroup]') || getParent(element);
}

/** The usable fields, by a key that a re-render keeps. Other options make a select another field. */
export function findFields() {
  const buttons = queryAllDeep('button, [role=button]').filter(isThemeToggle);
  const elements = [...new Set([...queryAllDeep(FIELDS), ...buttons])].filter(isUsable);
  const fields = new Map();
  for (const members of Map.groupBy(elements, getOwner).values()) {
    const [element] = members;
    const field = element.options
      ? describeSelect(element)
      : element.matches(RADIOS)
        ? describeRadios(members)
        : describeToggle(element);
    let key = `${buttons.includes(element) ? 'theme' : getIdentity(element)} ${hashString(field.values.join())}`;
    while (fields.has(key)) key += '+';
    if (field.values.length > 1) fields.set(key, { ...field, element });
  }
  return fields;
}

/** The only button near `element`, as in a select followed by "Go". */
function findApplyButton(element) {
  for (const ancestor of getAncestors(getParent(element)).take(MAX_BUTTON_DISTANCE)) {
    const [button, ...others] = ancestor.querySelectorAll('button, input[type=button]');
    if (!button) continue;
    const isPlain =
      !button.matches(`${STATEFUL}, ${FIELDS}`) && !isPagination(button) && !isThemeToggle(button);
    const isNear = isSmall(ancestor) || ancestor.matches('form, fieldset') || element.options?.length > 20;
    return !others.length && button !== element && isPlain && isNear && isSafeToClick(button) ? button : null;
  }
  return null;
}

/** Whether changing `element` can have any effect. */
export const hasEffect = (element) =>
  !!(
    getHandlerSources(element, 'change') ||
    (!element.options && getHandlerSources(element, 'click')) ||
    isFiniteGetForm(element.form) ||
    findApplyButton(element)
  ) && !isConsentControl(element);

/** The reason for which `element` must not be changed, or null. */
export function getRefusalReason(element, { isLoggedIn }) {
  const names = [getFieldLabel(element), getIdAndClasses(element), element.name].join(' ');
  const isCommand = (option) =>
    namesUnsafeAction(`${getLabel(option)} ${option.value}`.replace(/\breset\b/gi, ''));
  if (namesUnsafeAction(names) || namesUserValue(element) || element.form?.querySelector(DATA_ENTRY_FIELDS))
    return 'unsafe';
  if (isLoggedIn && !filtersContent(element)) return 'logged_in';
  return [...(element.options ?? [])].some(isCommand) ? 'unsafe' : null;
}

export function createFieldGroup(key, initialField, options) {
  let field = initialField;
  const { element } = field;
  const resolve = () => {
    if (!field.element.isConnected) field = findFields().get(key) ?? field;
    return field.element.isConnected;
  };
  return {
    label: getFieldLabel(element),
    signature: hashString(key),
    shape: [element, getParent(element)].map((node) => `${node?.localName}.${node?.classList[0]}`).join(),
    valueCount: field.values.length,
    defaultIndex: field.getIndex(),
    endpoints: new Set(),
    async *choose(index) {
      if (!resolve()) return false;
      if (field.getIndex() === index) return true;
      const getFindings = trackDiscoveries();
      yield* runAction('input', () => field.setIndex(index));
      if (!resolve()) return true;
      const { form } = field.element;
      if (isFiniteGetForm(form))
        yield* runAction('input', () => submitGetForm(form, options.maxCombinations));
      else if (!options.isLoggedIn && !getFindings().items.length) {
        const button = findApplyButton(field.element);
        if (button && !options.isAvoided(button)) yield* runAction('click', () => gestures.click(button));
      }
      return true;
    },
  };
}
