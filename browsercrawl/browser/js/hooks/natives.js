// Built-ins, captured before the page can replace them. After start-up the hooks call no method of a built-in
// prototype, and use the constructors exported here instead of the globals of the same name.

export const apply = Reflect.apply;
export const construct = Reflect.construct;
export const defineProperty = Reflect.defineProperty;
export const getOwnPropertyDescriptor = Reflect.getOwnPropertyDescriptor;
export const ownKeys = Reflect.ownKeys;
export const Proxy = window.Proxy;
export const reportError = window.reportError;
// biome-ignore lint/security/noGlobalEval: setTimeout accepts source text
export const globalEval = window.eval;
export const max = Math.max;
export const min = Math.min;
export const uncurry = (method) => Function.prototype.call.bind(method);
export const getSource = uncurry(Function.prototype.toString);
export const slice = uncurry(String.prototype.slice);
export const realNow = performance.now.bind(performance);
export const realSetTimeout = setTimeout.bind(window);
export const createDictionary = () => ({ __proto__: null });
export const CustomEvent = window.CustomEvent;
export const FocusEvent = window.FocusEvent;
export const DOMException = window.DOMException;
export const Promise = window.Promise;
export const URL = window.URL;
export const DOMRect = window.DOMRect;
const uncurryGetter = (type, name) => uncurry(getOwnPropertyDescriptor(type.prototype, name).get);
export const getDetail = uncurryGetter(CustomEvent, 'detail');
export const getPathname = uncurryGetter(URL, 'pathname');
export const getHash = uncurryGetter(URL, 'hash');
export const indexOf = uncurry(String.prototype.indexOf);
export const promiseThen = uncurry(Promise.prototype.then);
export const addListener = uncurry(EventTarget.prototype.addEventListener);
export const dispatchToAgent = EventTarget.prototype.dispatchEvent.bind(performance);
export const getBoundingRect = uncurry(Element.prototype.getBoundingClientRect);
