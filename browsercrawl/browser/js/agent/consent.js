// Dismisses consent notices. Rejecting is preferred; consent is given only to a wall that offers no
// rejection.

import { findAgeConfirmation } from './age_gate.js';
import {
  CONSENT_PLATFORMS,
  classifyNotice,
  getCookiePattern,
  getOtherSubjectPattern,
  isAboutPrivacy,
  isMostlyAboutPrivacy,
  isPlatformMarkup,
} from './consent_notices.js';
import { findClickables, gestures, namesUnsafeAction } from './controls.js';
import { getAncestors, getIdAndClasses, getLabel, isFloating, queryAllDeep, roots } from './dom.js';
import { setInitiator } from './guard.js';
import { domState, guardState, isTopFrame, notes } from './state.js';
import { computeAllStyles, performAction } from './timers.js';
import { compileAlternatives, memoize } from './util.js';

const MAX_NOTICE_LENGTH = 6000;
const MAX_CHOICES = 4;

const DATA_FIELDS =
  'textarea, input:is([type=email], [type=password], [type=text], [type=tel], [type=number], :not([type]))';

const getCookieChoicePattern = memoize(() =>
  compileAlternatives(`
  necessar|essential|nécessaire|notwendig|essen[zt]iell|necesari|necessári|noodzakelijk|nødvendig|nödvändig|niezbędn
  \\b(all|alle|alles|alla|tout|todo|todas|todos|tutti|tutto|kaikki|wszystk\\p{L}+|vše)(?!\\p{L})|все|すべて|全部|모두
`),
);
const getIntentPatterns = memoize(() => ({
  refuse: compileAlternatives(`
    reject|declin|refus|deny|disagree|disallow|opt.?out|(do not|don.t) (accept|agree|allow|consent)|no,? thanks|^no$
    necessar|essential|required only|only required|without (accept|agree|consent|cookie)|sans accepter|nécessaire
    ablehn|notwendig|erforderlich|essen[zt]iell|ohne (zustimm|einwillig)|rechaz|necesari|sin aceptar|rifiut|senza accett
    rejeit|recus|necessári|weiger|afwijz|noodzakelijk|avvis|afvis|avslå|avböj|neka|nødvendig|nödvändig|hylkää|kieltäy
    välttämätt|odrzu|niezbędn|odm[ií]t|nezbytn|elutasít|szükséges|resping|reddet|gerekli|απόρριψ|отклон|отказ|необходим
    відхил|拒否|同意しない|必要な|必須|拒绝|拒絕|不同意|必要|거부|필수|رفض|דחה|דחייה|अस्वीकार|ปฏิเสธ|tolak|từ chối
  `),
  save: compileAlternatives(
    `save|confirm.*(choice|preferen|setting)|selection|speichern|auswahl|enregistrer|guardar|salva|opslaan|spara|lagre|zapisz|сохран|保存`,
  ),
  manage: compileAlternatives(`
    manage|settings|preferen|options|customi[sz]e|choices|einstellung|anpassen|paramét|personnalis|gérer|configur
    personaliz|impostaz|instelling|inställning|innstilling|asetuk|ustawien|настро|設定|设置|설정
  `),
  accept: compileAlternatives(`
    accept|agree|allow|consent|got it|understand|^ok(ay)?\\b|^yes|continue|akzept|zustimm|stimme zu|einverstanden|erlauben
    autoris|d.accord|acept|accett|aceit|concord|akkoord|toestaan|godkänn|godta|godkend|tillad|hyväksy|akcept|zgadzam
    souhlas|přijm|elfogad|kabul|αποδοχ|приня|соглас|прийн|同意|承諾|許可|接受|允许|동의|수락|قبول|موافق|אישור|स्वीकार|ยอมรับ|terima|chấp nhận
  `),
}));

function getButtonIntent(button) {
  const label = getLabel(button);
  const entries = Object.entries(getIntentPatterns());
  const byLabel = label.length <= 70 && entries.find(([, pattern]) => pattern.test(label));
  const byName = () =>
    entries.find(([, pattern]) => pattern.test(getIdAndClasses(button).replace(/consent/gi, '')));
  return (byLabel || byName())?.[0] ?? 'unknown';
}

let textCache = { version: -1 };

/**
 * The text of `element`, or null if it is too long for a notice. Cached, as many controls share ancestors.
 */
function getCachedText(element) {
  if (textCache.version !== domState.mutationCount)
    textCache = { version: domState.mutationCount, entries: new Map() };
  if (!textCache.entries.has(element)) {
    const text = element === document.body ? element.innerText : element.textContent;
    textCache.entries.set(
      element,
      text.length > MAX_NOTICE_LENGTH ? null : { text, isOnTopic: isAboutPrivacy(text) },
    );
  }
  return textCache.entries.get(element);
}

/** The dialog about cookies or privacy that contains `control`, or null. See also `classifyNotice`. */
function findNotice(control) {
  const platform = getAncestors(control).find((element) => element.matches(CONSENT_PLATFORMS));
  if (platform) return platform;
  let isOnTopic = false;
  for (const element of getAncestors(control)) {
    const cached = !element.matches('nav, header, footer, main') && getCachedText(element);
    if (!cached) return null;
    const { text } = cached;
    isOnTopic ||= cached.isOnTopic;
    // The notice can be the entire document, in a frame or instead of the article.
    if (element === document.body)
      return (getCookiePattern().test(text) || /consent/i.test(text)) &&
        text.length < (isTopFrame ? 1000 : MAX_NOTICE_LENGTH)
        ? element
        : null;
    if (
      isOnTopic &&
      element !== control &&
      (isFloating(element) || /cookie|consent|gdpr|cmp/i.test(getIdAndClasses(element)))
    )
      return element;
  }
  return null;
}

const mentionsConsent = () =>
  [...roots].some(
    (root) => isAboutPrivacy((root.body ?? root).textContent ?? '') || root.querySelector(CONSENT_PLATFORMS),
  );
let noticeScan = null;

export function isConsentControl(control) {
  if (noticeScan?.version !== domState.addedElementCount)
    noticeScan = {
      version: domState.addedElementCount,
      isMentioned: noticeScan?.isMentioned || mentionsConsent(),
    };
  const notice = noticeScan.isMentioned && findNotice(control);
  return notice && (notice !== document.body || getButtonIntent(control) !== 'unknown');
}

function isConsentWall(notice) {
  if (!isTopFrame) return innerWidth * innerHeight > (screen.width * screen.height) / 4;
  if (notice === document.body) return true;
  const isLocked = [document.documentElement, document.body].some((element) =>
    /hidden|clip/.test(getComputedStyle(element).overflowY),
  );
  const center = document.elementFromPoint(innerWidth / 2, innerHeight / 2);
  const isCovered = center && [...getAncestors(center)].some(isFloating);
  return (
    isLocked ||
    isCovered ||
    notice.matches(':modal') ||
    document.body.innerText.length < notice.innerText.length + 200
  );
}

const clickedButtons = new WeakSet();

/** A label that makes sense on a cookie notice only, unlike "OK" or "I agree". */
const isCookieChoice = (label) => getCookiePattern().test(label) || getCookieChoicePattern().test(label);

/**
 * The initiator with which `button` may be clicked, or null. Only `consent` permits writes, so an ambiguous
 * notice gets `click`, which still dismisses a wall that stores the choice in the browser.
 */
function chooseInitiator({ button, notice, intent }, subject, isLoggedIn) {
  const label = getLabel(button);
  if (isPlatformMarkup(notice)) return 'consent';
  if (getOtherSubjectPattern().test(label)) return null;
  if (getCookiePattern().test(label)) return 'consent';
  if (subject === 'other') return null;
  const isCertain =
    subject === 'mixed'
      ? intent === 'manage' || isCookieChoice(label)
      : intent !== 'unknown' || isMostlyAboutPrivacy(notice);
  if (isCertain) return 'consent';
  return isLoggedIn ? null : 'click';
}

function selectNextButton({ choice, isLoggedIn }) {
  const subjects = new Map();
  const buttons = [...new Set([...findClickables(), ...queryAllDeep('input[type=submit]')])]
    .filter((button) => button.checkVisibility({ visibilityProperty: true }) && !clickedButtons.has(button))
    .filter((button) => !button.querySelector('button, a') && !namesUnsafeAction(getLabel(button)))
    .filter((button) => !button.form?.querySelector(DATA_FIELDS))
    .map((button) => ({ button, notice: findNotice(button) }))
    .filter(({ notice }) => notice)
    .map((candidate) => ({ ...candidate, intent: getButtonIntent(candidate.button) }))
    .map((candidate) => {
      if (!subjects.has(candidate.notice)) subjects.set(candidate.notice, classifyNotice(candidate.notice));
      return {
        ...candidate,
        initiator: chooseInitiator(candidate, subjects.get(candidate.notice), isLoggedIn),
      };
    })
    .filter(({ initiator }) => initiator);
  const wallIntents = choice === 'accept' ? [] : ['manage', 'save', 'accept'];
  for (const intent of [choice === 'accept' ? 'accept' : 'refuse', ...wallIntents]) {
    const match = buttons.find(
      (candidate) =>
        candidate.intent === intent && (!wallIntents.includes(intent) || isConsentWall(candidate.notice)),
    );
    if (match) return match;
  }
  // In an unknown language, the last button of a cookie wall is usually the simplest choice.
  return buttons.findLast(
    ({ notice }) => notice !== document.body && subjects.get(notice) === 'cookies' && isConsentWall(notice),
  );
}

let choiceCount = 0;

async function* dismissDialog(button, initiator, subject) {
  clickedButtons.add(button);
  notes.add(`${subject} was answered with "${getLabel(button).slice(0, 70)}"`);
  yield; // report the note first, as the click may remove this frame
  yield* setInitiator(initiator);
  guardState.isConsenting = true;
  yield* performAction(() => gestures.click(button));
  guardState.isConsenting = false;
}

export async function* handleConsent(options) {
  // As a `click`, the answer can send no write request.
  const ageButton = !options.isLoggedIn && findAgeConfirmation();
  if (ageButton && !clickedButtons.has(ageButton)) yield* dismissDialog(ageButton, 'click', 'an age gate');
  while (choiceCount < MAX_CHOICES && !guardState.isReloadRequested && mentionsConsent()) {
    yield* computeAllStyles();
    textCache = { version: -1 }; // text-only changes do not invalidate the cache
    const next = selectNextButton(options);
    if (!next) return;
    choiceCount++;
    yield* dismissDialog(next.button, next.initiator, 'a consent notice');
  }
}
