/** Submits the form of `field` as a user would. Returns false if only the Enter key is left to try. */
export function submitForm(field) {
  const isVisible = (element) => element.checkVisibility();
  const isSubmitButton = (element) => element.type === 'submit' || element.type === 'image';
  const clickButton = (button) => {
    button.click();
    return true;
  };
  if (field.form) {
    const buttons = [...field.getRootNode().querySelectorAll('button, input')];
    const button = buttons.find(
      (element) => element.form === field.form && isSubmitButton(element) && isVisible(element),
    );
    if (button) return clickButton(button);
  }
  const submitLabel = /^\W*((log|sign)[- ]?(in|on)|continue|next|submit)\W*$/i;
  for (let ancestor = field.parentElement; ancestor; ancestor = ancestor.parentElement) {
    const buttons = [
      ...ancestor.querySelectorAll('button, [role=button], input[type=button], input[type=submit]'),
    ];
    const button = buttons.find(
      (element) => isVisible(element) && submitLabel.test(element.innerText || element.value),
    );
    if (button) return clickButton(button);
    if (ancestor === field.form) {
      HTMLFormElement.prototype.requestSubmit.call(ancestor);
      return true;
    }
  }
  return false;
}
