// Focuses and types in a search box, which makes a static site load its search index.

import { showsContent } from './control_purpose.js';
import { gestures, isSafeToClick } from './controls.js';
import { getIdAndClasses, getLabel, queryAllDeep } from './dom.js';
import { beginClicking, setInitiator } from './guard.js';
import { isTopFrame } from './state.js';
import { performAction } from './timers.js';

const MAX_CANDIDATES = 200;
const MAX_OPENERS = 3;
const SEARCH_BOXES = '[type=search], [role=searchbox], :is(search, [role=search]) *, [name=q]';
const TEXT_FIELDS = 'input:is([type=search], [type=text], :not([type])):not(:disabled)';

// Identifiers are English whatever the page's language.
const hasSearchName = (element) =>
  /(?<!re)search/i.test(
    [element, element.parentElement ?? element].map(getIdAndClasses).join() +
      ['name', 'placeholder', 'aria-label', 'title'].map((name) => element.getAttribute(name)) +
      [...(element.labels ?? [])].map(getLabel),
  );

const findSearchBoxes = () =>
  queryAllDeep(TEXT_FIELDS)
    .slice(0, MAX_CANDIDATES)
    .filter((field) => field.matches(SEARCH_BOXES) || hasSearchName(field));

const findOpeners = () =>
  queryAllDeep('button, [role=button]')
    .slice(0, MAX_CANDIDATES)
    .filter((button) => !button.form && (hasSearchName(button) || /^search\b/i.test(getLabel(button))));

/** The search boxes, and the buttons that may open one. */
export const findSearchControls = () => [...findSearchBoxes(), ...findOpeners()];

function typeText(field, text) {
  const key = { bubbles: true, composed: true, key: text.at(-1) };
  field.dispatchEvent(new KeyboardEvent('keydown', key));
  field.value = text;
  field.dispatchEvent(new InputEvent('input', { bubbles: true, composed: true, data: text }));
  field.dispatchEvent(new KeyboardEvent('keyup', key));
}

let hasStarted = false; // a behavior is restarted if requests follow its end

export async function* typeInSearchBox({ text, avoid, isLoggedIn }) {
  if (!isTopFrame || hasStarted) return;
  hasStarted = true;
  const isPermitted = (element) => !avoid.some((selector) => element.closest(selector));
  const findVisibleBox = () => findSearchBoxes().find((box) => box.checkVisibility() && isPermitted(box));
  beginClicking();
  yield* setInitiator('input');
  const openers = findOpeners().filter((button) => button.checkVisibility() && isPermitted(button));
  for (const opener of openers.slice(0, MAX_OPENERS)) {
    if (findVisibleBox() || !isSafeToClick(opener) || (isLoggedIn && !showsContent(opener))) continue;
    yield* performAction(() => gestures.click(opener));
    yield; // the dialog's code may be a lazy chunk
    yield* performAction(() => {});
  }
  const box = findVisibleBox() ?? findSearchBoxes().find(isPermitted);
  if (!box) return;
  yield* performAction(() => {
    box.focus();
    // A tab without the input focus fires no focus events.
    for (const type of ['focus', 'focusin'])
      box.dispatchEvent(new FocusEvent(type, { bubbles: type === 'focusin', composed: true }));
  });
  yield;
  yield* performAction(() => typeText(box, text));
}
