// Records where the page's code depends on the device or routes on the client. See agent/features.js.

import { apply, createDictionary, defineProperty, getOwnPropertyDescriptor, indexOf } from './natives.js';
import { wrapMethod, wrapSetter } from './wrappers.js';

const MAX_CALL_SITES = 12; // of one feature; a stack trace is expensive
const NativeError = window.Error;

/** For each feature, the stack traces of its first uses. */
export const featureUses = createDictionary();

export function recordFeatureUse(feature) {
  const stacks = (featureUses[feature] ??= []);
  if (stacks.length >= MAX_CALL_SITES) return;
  try {
    stacks[stacks.length] = `${new NativeError().stack}`;
  } catch {
    // the page's Error.prepareStackTrace threw
  }
}

function watchGetter(name, feature) {
  const { get, set, enumerable } = getOwnPropertyDescriptor(window, name);
  const getter = () => {
    recordFeatureUse(feature);
    return apply(get, window, []);
  };
  defineProperty(window, name, { __proto__: null, get: getter, set, enumerable, configurable: true });
}

const MEDIA_FEATURES = [
  ['width', 'width'],
  ['orientation', 'width'],
  ['pointer', 'width'],
  ['hover', 'width'],
  ['resolution', 'density'],
  ['pixel-ratio', 'density'],
  ['color-scheme', 'scheme'],
];

if (window === window.top) {
  watchGetter('innerWidth', 'width');
  watchGetter('devicePixelRatio', 'density');
  wrapSetter(window, 'onpopstate', () => recordFeatureUse('router'));
  wrapMethod(window, 'matchMedia', (match, _, args) => {
    for (let index = 0; typeof args[0] === 'string' && index < MEDIA_FEATURES.length; index++)
      if (indexOf(args[0], MEDIA_FEATURES[index][0]) >= 0) recordFeatureUse(MEDIA_FEATURES[index][1]);
    return match();
  });
}
