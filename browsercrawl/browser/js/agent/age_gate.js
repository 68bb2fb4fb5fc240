// Recognizes a dialog that asks the reader to confirm a minimum age.

import { namesUnsafeAction } from './controls.js';
import { getAncestors, getLabel, isFloating, queryAllDeep } from './dom.js';
import { compileAlternatives, compileWordPattern, memoize } from './util.js';

const MAX_GATE_LENGTH = 800;
const MAX_LABEL_LENGTH = 60;
const AGE = '(?<!\\d)(1[689]|2[015])(?!\\d)';

const getAgePattern = memoize(() =>
  compileAlternatives(`
  ${AGE} ?(\\+|or (older|over|above)|years (old|of age|or)|jahre alt|ans|años|anos|anni|jaar|år|lat|лет|歳|岁|세)
  (over|at least|über|mindestens|are you) ${AGE}|legal (drinking |smoking )?age|volljährig|majeur|mayor de edad|maggiorenne
`),
);
const getAffirmativePattern = memoize(() =>
  compileWordPattern(`
  yes|enter|confirm|i am|i.m|ja|ich bin|oui|entrer|j.ai|sí|sì|si|sim|entrar|entra|soy|tak|kyllä|да|はい|是|예
`),
);
const getNegativePattern = memoize(() =>
  compileWordPattern(`
  no|not|under|below|younger|exit|leave|nein|nicht|unter|non|pas|moins|menor|não|nee|niet|nej|nie|нет|いいえ
`),
);

function isInAgeGate(button) {
  for (const element of getAncestors(button)) {
    const isBody = element === document.body;
    if (!(isBody || isFloating(element))) continue;
    const text = element.innerText ?? '';
    if (
      text.length > MAX_GATE_LENGTH ||
      element.querySelector('input:not([type=hidden], [type=checkbox], [type=submit], [type=button])')
    )
      return false;
    if (getAgePattern().test(text)) return true;
  }
  return false;
}

/** The button that confirms the reader's age, or undefined. */
export function findAgeConfirmation() {
  if (!getAgePattern().test(document.body?.textContent ?? '')) return undefined;
  return queryAllDeep('button, a, [role=button], input:is([type=button], [type=submit])').find((button) => {
    const label = getLabel(button);
    return (
      label.length <= MAX_LABEL_LENGTH &&
      (getAffirmativePattern().test(label) || getAgePattern().test(label)) &&
      !getNegativePattern().test(label) &&
      !namesUnsafeAction(label) &&
      button.checkVisibility({ visibilityProperty: true }) &&
      isInAgeGate(button)
    );
  });
}
