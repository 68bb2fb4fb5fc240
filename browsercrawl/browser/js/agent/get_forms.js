// Submits GET forms whose fields are all finite: to the page's listeners, or else as a link.

import { getHandlerSources, namesUnsafeAction } from './controls.js';
import { getLabel } from './dom.js';
import { recordNavigation } from './guard.js';
import { guardState } from './state.js';
import { FREE_TEXT_FIELDS } from './unexplored.js';

// A form's fields shadow its properties, so attributes and prototypes are read instead.
const getFields = (form) => [...Reflect.get(HTMLFormElement.prototype, 'elements', form)];
const findSubmitter = (form) => getFields(form).find((field) => field.type === 'submit');
const getSubmitAttribute = (form, name) =>
  findSubmitter(form)?.getAttribute(`form${name}`) ?? form.getAttribute(name);

export function isFiniteGetForm(form) {
  if (!form || /post|dialog/i.test(getSubmitAttribute(form, 'method') ?? '')) return false;
  const [fields, submitter] = [getFields(form), findSubmitter(form)];
  if (fields.some((field) => field.matches(FREE_TEXT_FIELDS))) return false;
  if (submitter) return !namesUnsafeAction(getLabel(submitter));
  return (
    form.hasAttribute('action') ||
    fields.some((field) => /submit/i.test(getHandlerSources(field, 'change')?.own))
  );
}

/**
 * Whether this page is one of more than `maxStates` results of `form`. Each would start from another
 * state, so together they would enumerate all of them.
 */
function isResultOfLargeForm(form, maxStates) {
  const fields = getFields(form).filter((field) => /select|checkbox|radio/.test(field.type));
  const query = new URLSearchParams(location.search);
  let stateCount = 1;
  for (const group of Map.groupBy(fields, (field) => field.name).values())
    stateCount *= group[0].options?.length ?? (group[0].type === 'radio' ? group.length : 2 ** group.length);
  return stateCount > maxStates && fields.some((field) => query.has(field.name));
}

export function submitGetForm(form, maxStates) {
  const submitter = findSubmitter(form);
  // The browser does not submit a form on a synthetic event, so only the page's listeners act on it.
  guardState.isDispatchingSubmit = true;
  const isDefault = form.dispatchEvent(
    new SubmitEvent('submit', { bubbles: true, cancelable: true, submitter }),
  );
  guardState.isDispatchingSubmit = false;
  const url = URL.parse(getSubmitAttribute(form, 'action') || location.href, document.baseURI);
  if (!isDefault || !url || isResultOfLargeForm(form, maxStates)) return;
  url.search = new URLSearchParams(new FormData(form, submitter));
  url.hash = '';
  if (url.search) recordNavigation(url.href, true);
}
