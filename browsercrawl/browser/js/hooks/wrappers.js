// Intercepts calls to built-in methods, setters and constructors.

import { apply, construct, defineProperty, getOwnPropertyDescriptor, Proxy } from './natives.js';

/** Replaces a method with `interceptor(callOriginal, self, args)`. To the page it still looks native. */
export function wrapMethod(owner, name, interceptor) {
  if (!owner?.[name]) return;
  owner[name] = new Proxy(owner[name], {
    __proto__: null,
    apply: (original, self, args) => interceptor(() => apply(original, self, args), self, args),
  });
}

/**
 * Calls `onAssign(self, value)` on each assignment to a property, and drops the assignment if it returns
 * false.
 */
export function wrapSetter(owner, name, onAssign) {
  const property = getOwnPropertyDescriptor(owner, name);
  if (!property?.set) return;
  const { get, set, enumerable } = property;
  const setter = function (value) {
    if (onAssign(this, value) !== false) apply(set, this, [value]);
  };
  defineProperty(owner, name, { __proto__: null, get, set: setter, enumerable, configurable: true });
}

export function wrapConstructor(name, create) {
  if (!window[name]) return;
  window[name] = new Proxy(window[name], {
    __proto__: null,
    construct: (original, args, target) => create(construct(original, args, target), args),
  });
}
