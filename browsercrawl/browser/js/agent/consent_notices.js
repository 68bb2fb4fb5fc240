// Classifies dialogs. A consent notice has a consent platform's markup, or is about cookies or tracking.

import { getAncestors } from './dom.js';
import { compileAlternatives, compileWordPattern, memoize } from './util.js';

export const CONSENT_PLATFORMS = `#onetrust-consent-sdk, #onetrust-banner-sdk, #CybotCookiebotDialog, #didomi-host,
  #didomi-notice, #didomi-popup, #usercentrics-root, #usercentrics-cmp-ui, #qc-cmp2-container, #qc-cmp2-ui, #cmpbox,
  #truste-consent-track, #iubenda-cs-banner, #cookie-law-info-bar, #cmplz-cookiebanner-container, #BorlabsCookieBox,
  #tarteaucitronRoot, #termly-code-snippet-support, #cookiescript_injected, #coiOverlay, #cc-main,
  #shopify-pc__banner, #sliding-popup .eu-cookie-compliance-banner, .osano-cm-window, .cky-consent-container,
  .fc-consent-root, .axeptio_mount, .klaro, .cc-window, [id^=sp_message_container_]`;
const MAX_GREETING_WORDS = 4;

export const getCookiePattern = memoize(() =>
  compileAlternatives(`
  cookie|traceurs|eväste|kakor|informasjonskaps|ciastecz|çerez|süti|slapuk|sīkdat|küpsis|kolačić|piškot|бисквитк|куки
  クッキー|쿠키|ملفات تعريف|עוגיות|कुकी|คุกกี้|trackers|tracking.?(technolog|pixel|consent)|(ad|advertising) tracking
  (we|partners) use tracking|access information on (a|your) device
`),
);
const getPrivacyPattern = memoize(() =>
  compileAlternatives(`
  consent|gdpr|privacy|tracking|personal data|einwillig|datenschutz|privatsphäre|vie privée|confidentialit|privacida
  samtyk|プライバシー|隐私|隱私
`),
);
/** Naming a document is not asking for consent. */
const getPolicyNamePattern = memoize(() =>
  compileAlternatives(
    `cookies?[ -]?(policy|policies|notice|statement|richtlinie|beleid)|pol[ií]ti(que|ca)( \\S+){1,3} cookies?`,
    'g',
  ),
);
/** Subjects other than cookies. A match can only lower the confidence that a dialog is a consent notice. */
export const getOtherSubjectPattern = memoize(() =>
  compileWordPattern(`
  (?<!in )orders?|purchase|checkout|payment|pay|invoice|booking|subscri\\p{L}+|invit\\p{L}+|contract|agreement|terms|delet\\p{L}+
  \\p{L}*bestell\\p{L}+|\\p{L}*bedingungen|agb|vertrag|einladung|commande|conditions|contrat|pedido|compra|términos|termos
  condiciones|ordine|termini|\\p{L}*voorwaarden|\\p{L}*villkor\\p{L}*|vilkår|käyttöehd\\p{L}+|zamówieni\\p{L}+|regulamin\\p{L}*
  заказ\\p{L}*|услови\\p{L}+|\\p{L}*(注文|利用規約|订单|条款|주문|약관)\\p{L}*|[$€£¥]\\s?\\d+|\\d+\\s?([$€£¥]|eur|usd|gbp|chf)
`),
);
const getSentenceSegmenter = memoize(() => new Intl.Segmenter(undefined, { granularity: 'sentence' }));

export const isAboutPrivacy = (text) => getCookiePattern().test(text) || getPrivacyPattern().test(text);
export const isPlatformMarkup = (element) =>
  getAncestors(element).some((node) => node.matches(CONSENT_PLATFORMS));

/** In English the word has another meaning, so the text must also say that they are used, stored or accepted. */
const mayMeanFood = (text) =>
  /\b(the|your?|with)\b/i.test(text) &&
  !/\b(us(e|ing|age)|consent|accept|agree|allow|stor(e|ing)|(web)?site|brows|privacy|track|necessar|essential)/i.test(
    text,
  );

/** The sentences of a notice, without the labels of its buttons. */
function getSentences(notice) {
  let text = notice.innerText ?? '';
  for (const button of notice.querySelectorAll('button, [role=button]')) {
    const label = button.innerText?.trim();
    const index = label ? text.lastIndexOf(label) : -1;
    if (index >= 0) text = `${text.slice(0, index)}\n${text.slice(index + label.length)}`;
  }
  const sentences = Array.from(getSentenceSegmenter().segment(text), ({ segment }) => segment.trim());
  return sentences.filter((sentence) => /\p{L}/u.test(sentence));
}

/**
 * The subject of a dialog that mentions cookies or privacy:
 * - `cookies`: it opens with them, after a greeting or a heading about privacy, and brings up nothing else;
 * - `mixed`: cookies come before any other known subject, but they may not be all that it asks about;
 * - `other`: it opens with another subject, or never mentions cookies.
 */
export function classifyNotice(notice) {
  if (isPlatformMarkup(notice)) return 'cookies';
  const sentences = getSentences(notice);
  const text = sentences.join('\n');
  const cookieIndex = text.search(getCookiePattern());
  if (cookieIndex < 0) return 'other';
  const otherIndex = text.search(getOtherSubjectPattern());
  if (otherIndex >= 0) return otherIndex < cookieIndex ? 'other' : 'mixed';
  const leadLength = sentences.findIndex((sentence) =>
    getCookiePattern().test(sentence.replace(getPolicyNamePattern(), '')),
  );
  const isShort = (sentence) => sentence.split(/\s+/).length <= MAX_GREETING_WORDS;
  const isPreamble = (sentence) => isAboutPrivacy(sentence) || (isShort(sentence) && !/[\d?]/.test(sentence));
  // A question or a figure that has nothing to do with privacy is a second subject, whatever its words.
  const isDigression = (sentence) =>
    !isAboutPrivacy(sentence) && !isShort(sentence) && /[\d?]/.test(sentence);
  const opensWithCookies = leadLength >= 0 && sentences.slice(0, leadLength).every(isPreamble);
  return opensWithCookies && !sentences.some(isDigression) && !mayMeanFood(text) ? 'cookies' : 'mixed';
}

export function isMostlyAboutPrivacy(notice) {
  const sentences = getSentences(notice);
  return sentences.filter(isAboutPrivacy).length * 2 > sentences.length;
}
