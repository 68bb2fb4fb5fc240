// Positive evidence that a control shows content. A logged-in crawl operates no control without it.

import { getHandlerSources, IMAGE_PATH, INLINE_CONTENT_NAMES, isSmall } from './controls.js';
import { getAncestors, getChildElements, getIdAndClasses, getLabel, getParent } from './dom.js';
import { compileLabelPattern, memoize } from './util.js';

const makeToggleSelector = (name) =>
  ['tab', 'pill', 'collapse', 'dropdown', 'modal', 'offcanvas'].map((value) => `[${name}=${value}]`).join();
const DISCLOSURES = `summary, [role=tab], [role=tablist] > *, [role=link], [role=treeitem], [aria-expanded], [popovertarget],
  [aria-haspopup]:not([aria-haspopup=false]), th[aria-sort], th[aria-sort] *,
  ${makeToggleSelector('data-toggle')}, ${makeToggleSelector('data-bs-toggle')}`;
/** Controls that hold a value, which operating them would change. */
const VALUE_CONTROLS = `[aria-pressed], [aria-checked], [role=option], [role=spinbutton], [role=radiogroup] *,
  [data-confirm], [hx-confirm], [data-turbo-confirm]`;
const VALUE_NAMES =
  /(?<![a-z])(rating|stars?|stepper|spinner|quantity|qty|poll|survey|quiz|wizard)(?![a-z])/i;
const DISCLOSURE_NAMES =
  /(^|[\s_-])(tab([_-]*(link|button|btn|title))?s?|(accordion|collapsible|faq)([_-]+(header|heading|title|toggle|trigger|button|question))?)(\s|$)/i;
const PAGER_NAMES = /pagina|paging|(?<![a-z])pager|page[_-]?(numbers|nav|links)/i;
const CAROUSEL_NAMES = /carousel|swiper|slick|splide|slideshow|gallery|lightbox/i;
const FILTER_NAMES =
  /filter|filtr|facet|refine|(?<![a-z])(sort(?!ie\b)|search|order.?by|per.?page|page.?size|rows.per)/i;
const PREFERENCE_NAMES = /setting|preferen|prefs|einstellung|notif|default|remember|save|profile|account/i;
const BACKWARD_LABEL = /prev(?!iew)|(?<!feed)back\b|first.?page|^(first|[‹«←<])$/i;
const MAX_CONTEXT_DEPTH = 4; // the control and its ancestors

const getLoadMorePattern = memoize(() =>
  compileLabelPattern(`
  (load|show|view|see|read|display)( \\d+)? (more|older|earlier|previous|next|newer)( \\d+)?( \\p{L}+){0,2}
  (\\d+ )?(more|older|earlier) (results|posts|articles|stories|news|items|products|comments|replies|reviews|entries|photos|videos|events)
  (mehr|weitere|ältere)( \\p{L}+)? (laden|anzeigen|zeigen|lesen)|weitere (artikel|beiträge|ergebnisse|kommentare)
  (voir|afficher|charger|lire) (plus|davantage|la suite)( d.{1,20})?|plus d(e |.)(résultats|articles|commentaires)
  (ver|cargar|carregar|mostrar|leer) (más|mais)( \\p{L}+)?|(mostra|carica|vedi) (altr[oie]|di più)( \\p{L}+)?
  (toon|laad|bekijk) meer( \\p{L}+)?|meer( \\p{L}+)? (laden|tonen|weergeven)|(visa?|ladda|last|indlæs|se) (mere?|fler|flere)
  (näytä|lataa) lisää|(pokaż|załaduj|wczytaj|zobacz) więcej|(načíst|zobrazit) (další|více)|daha fazla (göster|yükle)
  (показать|загрузить) (ещ[её]|больше)|(показати|завантажити) (ще|більше)|もっと見る|さらに(表示|読み込む)
  (加载|查看|显示|載入|顯示)更多|더 ?보기|(عرض|تحميل) المزيد|(muat|lihat) lebih banyak|xem thêm
`),
);
const getNextPattern = memoize(() =>
  compileLabelPattern(`next|older|weiter|nächste|suivante?|siguiente|próxim[ao]|successiv[ao]|volgende|nästa|neste|næste
    seuraava|następna|další|далее|вперёд|次へ|下一页|다음|التالي`),
);
const getPreviousPattern = memoize(() =>
  compileLabelPattern(`prev(ious)?|newer|vorherige|précédente?|anterior|precedente|vorige|föregående|forrige|edellinen
    poprzednia|předchozí|前へ|上一页|이전|السابق`),
);
const getPagePattern = memoize(() =>
  compileLabelPattern(
    `(go to )?((next|previous|last) )?page|(nächste )?seite|page suivante|(próxima )?p[áa]gina( siguiente)?`,
  ),
);
const getDetailPattern = memoize(() =>
  compileLabelPattern(`
  (show|view|see|expand|open)( all| the| full)?( \\d+)? (details?|comments?|repl(y|ies)|answers?|reviews?|description|transcript|text|article|photos?|images?|gallery|map|history|thread|results|menu)
  (show|view|see|expand) all|expand|details|more (info(rmation)?|details)|quick ?view|(next|previous) (slide|image|photo|picture)
`),
);

const isNumber = (label) => /^\d{1,4}$/.test(label);
const isNext = (label) => /^[›»→>❯▶]+$/.test(label) || getNextPattern().test(label);
const isPrevious = (label) => /^[‹«←<❮◀]+$/.test(label) || getPreviousPattern().test(label);

/** The ids, classes and ARIA labels of a control and its nearest ancestors. */
function getContextNames(element) {
  const nodes = getAncestors(element)
    .take(MAX_CONTEXT_DEPTH)
    .filter((node) => node !== document.body && node !== document.documentElement);
  return Array.from(nodes, (node) => `${getIdAndClasses(node)} ${node.ariaLabel ?? ''}`).join(' ');
}

/** The control and its siblings, ignoring a wrapper such as `li`. */
function getSiblings(element) {
  const parent = getParent(element);
  const group = parent && getChildElements(parent).length === 1 ? getParent(parent) : parent;
  return group && isSmall(group) ? [...getChildElements(group)] : [element];
}

export const pointsBackward = (element) =>
  [getLabel(element), getIdAndClasses(element)].some((name) => BACKWARD_LABEL.test(name) || isPrevious(name));

function getFieldNames(field) {
  const labels = [...(field.labels ?? []), ...(field.ariaLabelledByElements ?? [])];
  const legend = field.closest('fieldset')?.querySelector('legend');
  const texts = [...labels, legend].map((label) => label?.firstChild?.textContent);
  return [getContextNames(field), field.name, field.form?.getAttribute('action'), ...texts].join(' ');
}

/** Whether a field is named as a rating, a quantity or an answer, and not as a filter by one. */
export const namesUserValue = (field) =>
  VALUE_NAMES.test(getFieldNames(field)) && !FILTER_NAMES.test(getFieldNames(field));

/** Whether a field selects what is shown. Without this evidence, it may save a preference. */
export function filtersContent(field) {
  const names = getFieldNames(field);
  return (
    (FILTER_NAMES.test(names) || !!field.closest('search, [role=search]')) &&
    !PREFERENCE_NAMES.test(`${names} ${location.pathname} ${location.hash}`) &&
    !field.matches('[role=switch], form[method=post i] *')
  );
}

function holdsValue(element) {
  const controlled = document.getElementById(element.getAttribute('aria-controls'));
  return (
    element.matches(VALUE_CONTROLS) ||
    VALUE_NAMES.test(getContextNames(element)) ||
    !!controlled?.matches('input, output, [role=spinbutton]')
  );
}

/** Whether a control is part of a pager, or loads more of a list. A number or "Next" alone is not enough. */
export function isPagination(element) {
  if (holdsValue(element)) return false;
  const label = getLabel(element);
  if (getLoadMorePattern().test(label) || getPagePattern().test(label) || element.matches('[rel~=next]'))
    return true;
  if (/(load|show)[_-]?more/i.test(getIdAndClasses(element))) return true;
  if (label && !isNumber(label) && !isNext(label) && !isPrevious(label)) return false;
  if (PAGER_NAMES.test(getContextNames(element))) return true;
  const siblings = getSiblings(element);
  if (
    !label ||
    siblings.some((sibling) => sibling.matches('input, select, textarea, :has(input, select, textarea)'))
  )
    return false;
  const labels = siblings.map(getLabel);
  const numberCount = labels.filter(isNumber).length;
  if (numberCount > 1)
    return (
      labels.some(isNext) ||
      !!element.closest('nav') ||
      siblings.some((sibling) => sibling.ariaCurrent === 'page')
    );
  // Arrows around a single number are a stepper.
  return labels.some((sibling) => getNextPattern().test(sibling)) && labels.some(isPrevious);
}

function isCarouselControl(element) {
  const label = getLabel(element);
  const isArrow =
    isNext(label) || isPrevious(label) || /next|prev(?!iew)|bullet|dot/i.test(getIdAndClasses(element));
  return isArrow && CAROUSEL_NAMES.test(getContextNames(element));
}

/** Whether every listener that a click would reach only changes what is visible, as far as its source shows. */
function onlyTogglesVisibility(element) {
  const source = getHandlerSources(element, 'click')?.all ?? '';
  const calls = Array.from(
    source.matchAll(/((?:classList\.)?[\w$]*)\s*\((?!\w*\)\s*=>)/g),
    ([, name]) => name,
  );
  return (
    /\.hidden\b|\.classList\b|\.style\.display\b/.test(source) &&
    !/native code|\b(src|href|location|innerHTML)\b/.test(source) &&
    calls.every((name) =>
      /^(function|if|getElementById|querySelector|closest|classList\.\w+|preventDefault)$/.test(name),
    )
  );
}

export function showsContent(element) {
  if (onlyTogglesVisibility(element)) return true;
  if (holdsValue(element)) return false;
  const link = element.closest('a[href]');
  return (
    element.matches(DISCLOSURES) ||
    DISCLOSURE_NAMES.test(getIdAndClasses(element)) ||
    /(^|[\s_-])tabs(\s|$)/i.test(getParent(element)?.getAttribute('class') ?? '') ||
    getDetailPattern().test(getLabel(element)) ||
    INLINE_CONTENT_NAMES.test(getIdAndClasses(element)) ||
    (!!link && IMAGE_PATH.test(link.pathname ?? '')) ||
    isPagination(element) ||
    isCarouselControl(element)
  );
}

export const showsContentOnHover = (element) =>
  element.matches(
    `${DISCLOSURES}, nav *, [role=menubar] *, [aria-describedby], a[href] img, a[href]:has(img)`,
  ) && !holdsValue(element);
