// Suspends painting while the page is scrolled and clicked, to save CPU.

import { isTopFrame, runState } from './state.js';
import { sleep } from './util.js';

/** Resolves after the next paint, or after a timeout if the frame is not painted. */
export function waitForPaint() {
  return Promise.race([
    new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))),
    sleep(isTopFrame ? 3000 : 50),
  ]);
}

export const suspendStyleSheet = new CSSStyleSheet();

/** Applies `style` to the root element of the top frame. The default skips painting but keeps the layout. */
export function suspendRendering(style = 'opacity: 0') {
  if (!isTopFrame) return;
  const rule = `:root { ${style} !important }`;
  if (runState.suspendRule === rule) return;
  suspendStyleSheet.replaceSync((runState.suspendRule = rule));
  if (!document.adoptedStyleSheets.includes(suspendStyleSheet))
    document.adoptedStyleSheets.push(suspendStyleSheet);
}

export function clearSuspendRule() {
  if (runState.suspendRule) suspendStyleSheet.replaceSync((runState.suspendRule = ''));
}
