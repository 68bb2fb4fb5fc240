/** Shifts the page's clock by `offsetMs`. The clock keeps running. */
export function shiftClock(offsetMs) {
  const { apply, construct } = Reflect;
  const realNow = Date.now;
  const now = () => realNow() + offsetMs;
  Date.now = new Proxy(realNow, { apply: now });
  window.Date = Date.prototype.constructor = new Proxy(Date, {
    apply: (original) => String(new original(now())),
    construct: (original, args, target) => construct(original, args.length ? args : [now()], target),
  });
  Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + offsetMs });

  const formatPrototype = Intl.DateTimeFormat.prototype;
  const getFormat = Object.getOwnPropertyDescriptor(formatPrototype, 'format').get;
  Object.defineProperty(formatPrototype, 'format', {
    get() {
      const format = apply(getFormat, this, []);
      return (date = now()) => format(date);
    },
  });
  formatPrototype.formatToParts = new Proxy(formatPrototype.formatToParts, {
    apply: (original, self, [date = now()]) => apply(original, self, [date]),
  });
}
