// String, regular expression and timing helpers.

export const stripFragment = (url) => url.split('#')[0];

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A regular expression from alternatives that are spread over several lines. */
export const compileAlternatives = (lines, flags = '') =>
  new RegExp(lines.trim().replace(/\s*\n\s*/g, '|'), `iu${flags}`);
export const compileWordPattern = (words) => compileAlternatives(`(?<!\\p{L})(${words.trim()})(?!\\p{L})`);
export const memoize = (create) => {
  let value;
  return () => (value ??= create());
};

/** Matches an entire label, ignoring the symbols and counts around it. */
export const compileLabelPattern = (alternatives) =>
  new RegExp(`^\\P{L}*(${compileAlternatives(alternatives).source})\\P{L}*$`, 'iu');

export function hashString(text) {
  let value = 0;
  for (let index = 0; index < text.length; index++)
    value = (Math.imul(value, 31) + text.charCodeAt(index)) | 0;
  return value;
}
