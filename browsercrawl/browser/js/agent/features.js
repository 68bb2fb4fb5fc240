// Describes what a repeat load of the page could find: routes, a search index, or files for other devices.

import { findClickables } from './controls.js';
import { queryAllDeep } from './dom.js';
import { callHook } from './rpc.js';
import { findSearchControls } from './search.js';
import { isTopFrame, listeners } from './state.js';
import { hashString, stripFragment } from './util.js';

const DEVICE_CODE = /matchMedia|innerWidth|devicePixelRatio|popstate/;
const MENU_CONTROLS = 'button, [role=button], [aria-expanded], [aria-controls], [onclick], [class*=burger i]';
const MAX_MENU_CONTROLS = 200;
const SEEN_ATTRIBUTE = 'data-browsercrawl-seen';

const describeElement = (element) => `${element.localName}.${element.classList[0]}`;
const hashSet = (items) => hashString([...new Set(items)].sort().join());

/** The caller in each stack trace. Our own scripts have no URL, so their reads have none. */
function listCallSites(stacks) {
  const pageUrl = stripFragment(location.href);
  const getInlineCode = () => [...document.scripts].map(({ text }) => (DEVICE_CODE.test(text) ? text : ''));
  return stacks
    .map((stack) => stack.match(/https?:\S+:\d+:\d+/)?.[0])
    .filter(Boolean)
    .map((site) => (site.startsWith(`${pageUrl}:`) ? hashString(getInlineCode().join('')) : site));
}

/** Whether a rule under a width query changes `display` for one of `elements`, or may do so. */
function isDisplayedByWidth(parent, elements, isConditional = false) {
  let rules;
  try {
    rules = parent.cssRules ?? parent.styleSheet?.cssRules ?? [];
  } catch {
    return true; // a stylesheet from another origin
  }
  const dependsOnWidth = isConditional || /width/.test(parent.media?.mediaText ?? '');
  for (const rule of rules) {
    if (dependsOnWidth && rule.style?.display) {
      const selector = rule.selectorText ?? rule.parentRule?.selectorText ?? '';
      if (elements.some((element) => element.closest(`:is(${selector})`))) return true;
    }
    if ((rule.styleSheet || rule.cssRules?.length) && isDisplayedByWidth(rule, elements, dependsOnWidth))
      return true;
  }
  return false;
}

function listResponsiveControls() {
  if (!listeners.click.size && !document.querySelector('[onclick]')) return [];
  const hidden = queryAllDeep(MENU_CONTROLS)
    .slice(0, MAX_MENU_CONTROLS)
    .filter((element) => !element.checkVisibility());
  const isResponsive =
    hidden.length && [...document.styleSheets].some((sheet) => isDisplayedByWidth(sheet, hidden));
  return isResponsive ? hidden.map(describeElement) : [];
}

function listSearchFeatures() {
  const controls = document.scripts.length ? findSearchControls() : [];
  // Each language and version of a site has its own index.
  const directory = document.querySelector('script[src]')?.src.replace(/[^/]*$/, '');
  return controls.length ? [describeElement(controls[0]), document.documentElement.lang, directory] : [];
}

/** Maps each feature that the page has to a hash of the code or markup behind it. */
export function describeFeatures() {
  if (!isTopFrame) return {};
  const uses = Object.entries(callHook('getFeatureUses') ?? {});
  const evidence = Object.fromEntries(uses.map(([feature, stacks]) => [feature, listCallSites(stacks)]));
  evidence.width = [...(evidence.width ?? []), ...listResponsiveControls()];
  evidence.search = listSearchFeatures();
  const present = Object.entries(evidence).filter(([, items]) => items.length);
  return Object.fromEntries(present.map(([feature, items]) => [feature, hashSet(items)]));
}

/** Marks the controls that are visible at this width. Returns a selector for them. */
export function markVisibleControls() {
  for (const element of [...findClickables(), ...queryAllDeep('select, input, label')])
    if (element.checkVisibility()) element.setAttribute(SEEN_ATTRIBUTE, '');
  return `[${SEEN_ATTRIBUTE}]`;
}
