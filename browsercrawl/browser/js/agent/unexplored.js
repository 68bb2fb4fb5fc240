// Lists the controls that were not explored. The reasons are the values of Python's `UnexploredReason`.

import { getLabel, queryAllDeep } from './dom.js';

const MAX_LABEL_LENGTH = 80;
export const FREE_TEXT_FIELDS =
  'textarea, input:not([type=hidden], [type=checkbox], [type=radio], [type=button], [type=submit], [type=reset], [type=image])';

const entries = new Map();
const recordedFields = new WeakSet();

/** Records `reason` for `control`, which has a `label`. */
export const setUnexplored = (control, reason) => entries.set(control, reason);

/** Marks `control` as explored, unless it has a reason other than the provisional `timeout`. */
export function clearTimeoutReason(control) {
  if (entries.get(control) === 'timeout') entries.delete(control);
}

/** The accessible name of a form field. Never its value, which may be private. */
export function getFieldLabel(field) {
  const labelText = Array.from(field.labels?.[0]?.childNodes ?? [], (node) =>
    node.contains(field) ? '' : node.textContent,
  ).join('');
  const fallback = field.matches('input, select, textarea')
    ? field.placeholder || field.title || field.name || field.id
    : getLabel(field);
  return (field.ariaLabel || labelText.trim() || fallback || '').replace(/\s+/g, ' ');
}

export function recordFreeTextFields() {
  for (const field of queryAllDeep(FREE_TEXT_FIELDS)) {
    if (field.disabled || field.readOnly || field.ariaHidden === 'true' || !field.checkVisibility()) continue;
    if (!recordedFields.has(field)) setUnexplored({ label: getFieldLabel(field) }, 'free_text');
    recordedFields.add(field);
  }
}

/** `[reason, label]` pairs. */
export const listUnexplored = () =>
  Array.from(entries, ([{ label }, reason]) => [reason, label.slice(0, MAX_LABEL_LENGTH)]);
