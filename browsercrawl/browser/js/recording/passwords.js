// Tracks the values of password fields, including those that a "show password" control made text fields.
const fieldIds = new WeakMap();

function isPasswordField(element) {
  return (
    fieldIds.has(element) ||
    (element instanceof HTMLInputElement &&
      (element.type === 'password' || /\b(current|new)-password\b/.test(element.autocomplete)))
  );
}

function trackField(field) {
  if (!fieldIds.has(field)) fieldIds.set(field, Math.random());
}

// Calls the binding with the field's ID, its value, and whether the user has finished typing it.
export function reportPasswords(bindingName) {
  const report = window[bindingName];
  const onEvent = (event) => {
    const [field] = event.composedPath();
    if (!isPasswordField(field)) return;
    trackField(field);
    const isFinal = event.type === 'change' || event.type === 'focusout' || event.key === 'Enter';
    if (field.value) report(fieldIds.get(field), field.value, isFinal);
  };
  for (const type of ['focusin', 'input', 'keydown', 'change', 'focusout']) {
    window.addEventListener(type, onEvent, true);
  }
  new MutationObserver((mutations) => {
    for (const { target, oldValue } of mutations) {
      if (oldValue === 'password') trackField(target);
    }
  }).observe(document, { subtree: true, attributeFilter: ['type'], attributeOldValue: true });
}
