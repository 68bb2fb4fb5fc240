/**
 * Makes Math.random deterministic. With `perturbed`, it returns different numbers and animated content is
 * recolored, so that everything that depends on randomness or timing differs from an ordinary replay.
 */
export function seedRandom(perturbed) {
  const { imul } = Math;
  let state = 0;
  Math.random = new Proxy(Math.random, {
    apply() {
      let bits = (state = (state + 0x9e3779b9) | 0);
      bits = imul(bits ^ (bits >>> 16), 0x85ebca6b);
      bits = imul(bits ^ (bits >>> 13), 0xc2b2ae35);
      return ((bits ^ (bits >>> 16) ^ (perturbed << 31)) >>> 0) / 2 ** 32;
    },
  });
  if (!perturbed) return;

  const SHORT_ANIMATION_MS = 2000; // a shorter animation is over by the time of the screenshot
  const RECOLOR_FILTER = 'contrast(0) sepia(1) saturate(20) hue-rotate(270deg)';
  const recolor = (element) => element.style?.setProperty('filter', RECOLOR_FILTER, 'important');
  function perturbAnimation(animation) {
    const { endTime, duration } = animation.effect.getComputedTiming();
    if (endTime <= SHORT_ANIMATION_MS) return animation;
    animation.currentTime += 0.4 * duration;
    recolor(animation.effect.target);
    return animation;
  }
  Element.prototype.animate = new Proxy(Element.prototype.animate, {
    apply: (original, self, args) => perturbAnimation(Reflect.apply(original, self, args)),
  });
  for (const eventType of ['animationstart', 'transitionstart']) {
    addEventListener(
      eventType,
      ({ target }) => target.getAnimations({ subtree: true }).forEach(perturbAnimation),
      true,
    );
  }
  document.addEventListener('loadstart', ({ target }) => recolor(target), true);
  document.addEventListener(
    'load',
    ({ target }) => /\.(gif|apng)\b/i.test(target.currentSrc) && recolor(target),
    true,
  );
}
