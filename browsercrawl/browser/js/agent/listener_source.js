// Static analysis of the source text of event listeners.

/** The selectors with which a delegated listener filters its targets, as far as `source` shows them. */
export function extractSelectors(source) {
  const selectors = [];
  for (const [, call, , text] of source.matchAll(
    /(closest|matches|\bis|contains|hasClass|etAttribute|hasAttribute|\bid|className)\s*(?:\(|={2,3})\s*(["'`])(.+?)\2/g,
  )) {
    if (/^(closest|matches|is)$/.test(call)) selectors.push(text);
    else selectors.push(call.endsWith('Attribute') ? `[${text}]` : (call === 'id' ? '#' : '.') + text);
  }
  for (const [, key] of source.matchAll(/dataset\??\.(\w+)/g))
    selectors.push(`[data-${key.replace(/[A-Z]/g, '-$&')}]`);
  return selectors.filter(
    (selector) => !/^(a|a\[href\]|\[href\])$/.test(selector) && CSS.supports(`selector(:is(${selector}))`),
  );
}
