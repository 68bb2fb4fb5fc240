// The settings editor. The server renders the controls; this script collects their values and shows errors.

import { ApiError, parseHtml, sendRequest, showNotice } from './console.js';

const getElement = (id) => document.getElementById(id);
const editor = getElement('editor');
const isYamlMode = () => getElement('controls').hidden;

function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

const formatInlineCode = (text) =>
  text.split('`').map((part, index) => (index % 2 ? createElement('code', {}, part) : part));

/** Returns the object or array that contains `keyPath`'s last key, creating objects as needed. */
function getParent(values, keyPath) {
  return keyPath.slice(0, -1).reduce((parent, key) => (parent[key] ??= {}), values);
}

function readControlValue(control, keepBlanks) {
  const { original, type } = control.dataset;
  const isUnchanged =
    control.type === 'hidden' || (!control.options && control.value === control.defaultValue);
  if (original && original !== '""' && isUnchanged) return JSON.parse(original);
  const text = control.type === 'password' ? control.value : control.value.trim();
  if (!text) {
    if ('replacesList' in control.dataset) return [];
    return keepBlanks && 'required' in control.dataset ? '' : undefined;
  }
  if (type === 'lines') return text.split(/\s*\n\s*/);
  return type === 'seeds' ? `${text}\n` : text;
}

function collectValues(keepBlanks = false) {
  const values = {};
  for (const control of getElement('controls').querySelectorAll('[data-path]')) {
    const [keyPath, value] = [JSON.parse(control.dataset.path), readControlValue(control, keepBlanks)];
    if (value !== undefined) getParent(values, keyPath)[keyPath.at(-1)] = value;
  }
  return values;
}

function readSettings() {
  if (isYamlMode()) return getElement('yaml').value;
  // Omitting a blank condition would make its rule match every URL.
  const problems = [...editor.querySelectorAll('[data-required]')]
    .filter((control) => readControlValue(control, true) === '')
    .map((control) => ({
      field: control.closest('[data-field]').dataset.field,
      message: 'Enter a value, or remove this field.',
    }));
  if (problems.length) throw new ApiError(problems);
  return collectValues();
}

const fetchControls = async (values) => parseHtml(await sendRequest('POST', editor.dataset.controls, values));

async function replaceControls(values) {
  const newControls = (await fetchControls(values)).getElementById('controls');
  for (const panel of newControls.querySelectorAll('details')) panel.open = getElement(panel.id)?.open;
  getElement('controls').replaceWith(newControls);
}

function setYamlMode(isEnabled) {
  getElement('controls').hidden = isEnabled;
  getElement('yaml-field').hidden = !isEnabled;
  getElement('toggle-yaml').textContent = isEnabled ? 'Edit as a form' : 'Edit as YAML';
}

/** Returns the innermost visible element for the setting named `field`, or for one of its ancestors. */
function findFieldContainer(field) {
  const containers = [...document.querySelectorAll('[data-field]')].filter(
    (container) => !container.closest('[hidden]'),
  );
  const containsField = ({ dataset }) =>
    ['.', '['].some((separator) => `${field}.`.startsWith(dataset.field + separator));
  return containers.findLast(containsField) ?? (isYamlMode() ? getElement('yaml-field') : undefined);
}

const findFirstControl = (container) =>
  container.querySelector('input:not([type=hidden]), select, textarea, button:not(legend *)');

function showProblems(problems) {
  let firstControl;
  for (const [index, { message, field, line }] of problems.entries()) {
    const container = findFieldContainer(field);
    const prefix = [line && `Line ${line}`, container?.dataset.field !== field && field]
      .filter(Boolean)
      .join(', ');
    const text = prefix ? `${prefix}: ${message}` : message[0].toUpperCase() + message.slice(1);
    if (!container) {
      showNotice(text);
      continue;
    }
    const problem = createElement(
      'p',
      { className: 'problem', role: 'alert', id: `problem-${index}` },
      ...formatInlineCode(text),
    );
    const control = findFirstControl(container);
    if (container.matches('.field') && control) {
      control.after(problem);
      control.ariaInvalid = 'true';
      control.setAttribute('aria-errormessage', problem.id);
    } else container.firstElementChild.after(problem);
    for (let panel = container; (panel = panel?.closest('details')); panel = panel.parentElement)
      panel.open = true;
    firstControl ??= control;
  }
  firstControl?.focus();
}

/** Wraps `action` in an event handler that shows API errors, and ignores events while the editor is busy. */
const createHandler = (action) => async (event) => {
  event.preventDefault();
  if (editor.ariaBusy) return;
  editor.ariaBusy = 'true';
  for (const problem of document.querySelectorAll('main .problem')) problem.remove();
  for (const control of document.querySelectorAll('[aria-invalid]')) control.ariaInvalid = null;
  try {
    await action(event.target);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    showProblems(error.problems);
  } finally {
    editor.ariaBusy = null;
  }
};

function moveItem(list, index, offset) {
  list.splice(index + offset, 0, ...list.splice(index, 1));
  return [index + offset];
}

// Each operation changes `parent[key]`, and returns the key path to focus, relative to `parent`.
const EDIT_OPERATIONS = {
  up: (list, index) => moveItem(list, index, -1),
  down: (list, index) => moveItem(list, index, 1),
  add: (parent, key, value) => [key, (parent[key] ??= []).push(value) - 1],
  set(parent, key, value) {
    parent[key] = value;
    return [key];
  },
  addKey(parent, key, value, newKey) {
    if (newKey) (parent[key] ??= {})[newKey] ??= value;
    return [key, newKey];
  },
  remove(parent, key) {
    if (Array.isArray(parent)) parent.splice(key, 1);
    else delete parent[key];
    return [key];
  },
};

const formatKeyPath = (keyPath) =>
  keyPath
    .map((key) => (Number.isInteger(key) ? `[${key + 1}]` : `.${key}`))
    .join('')
    .slice(1);

const handleEditButton = createHandler(async ({ dataset }) => {
  const [values, keyPath] = [collectValues(true), JSON.parse(dataset.target)];
  const [parent, parentPath] = [getParent(values, keyPath), keyPath.slice(0, -1)];
  const newKey = getElement(`key:${keyPath.join('.')}`)?.value.trim();
  const operation = EDIT_OPERATIONS[dataset.edit];
  const focusPath = [...parentPath, ...operation(parent, keyPath.at(-1), JSON.parse(dataset.value), newKey)];
  // An empty list is removed, so that the inherited one applies again.
  if (parent.length === 0) delete getParent(values, parentPath)[parentPath.at(-1)];
  await replaceControls(values);
  const movedButton =
    ['up', 'down'].includes(dataset.edit) && getElement(`${dataset.edit}:${focusPath.join('.')}`);
  (movedButton || findFirstControl(findFieldContainer(formatKeyPath(focusPath))))?.focus();
});

editor.addEventListener('click', (event) => event.target.dataset.edit && handleEditButton(event));

editor.addEventListener('keydown', (event) => {
  if (event.key !== 'Enter' || !event.target.dataset.enter) return;
  event.preventDefault();
  getElement(event.target.dataset.enter).click();
});

// The placeholders of a domain override show inherited values, which any change can affect.
editor.addEventListener('change', async () => {
  if (isYamlMode() || !collectValues().overrides) return;
  for (const newHint of (await fetchControls(collectValues(true))).querySelectorAll('[data-hint]')) {
    const hint = getElement(newHint.id);
    const property = newHint.matches('input, textarea') ? 'placeholder' : 'textContent';
    if (hint) hint[property] = newHint[property];
  }
});

async function submitJob(form) {
  const { method, url, redirect } = form.dataset;
  const job = await sendRequest(method, url, {
    ...Object.fromEntries(new FormData(form)),
    settings: readSettings(),
  });
  location.assign(redirect ?? `/jobs/${job.id}`);
}

async function testUrl(form) {
  const { state, reason, details } = await sendRequest('POST', '/api/settings/test-url', {
    settings: readSettings(),
    url: getElement('url').value,
  });
  const badge = createElement('span', { className: `badge ${state}` }, state);
  form.querySelector('output').replaceChildren(badge, ` ${[reason, ...details].join('; ')}`);
}

async function saveProfile(form) {
  const name = getElement('profile').value.trim();
  await sendRequest('PUT', `/api/profiles/${encodeURIComponent(name)}`, { settings: readSettings() });
  form.querySelector('output').textContent = `Saved as ${name}, without the seeds.`;
}

async function importHeritrixJob(form) {
  const files = {};
  for (const file of getElement('files').files) files[file.name] = await readAsBase64(file);
  const importedJob = await sendRequest('POST', '/api/heritrix', { files });
  await replaceControls(importedJob.settings);
  setYamlMode(false);
  const notes = Object.entries(importedJob.notes).map(([status, messages], index) =>
    createElement(
      'details',
      { open: !index },
      createElement('summary', {}, status),
      ...messages.map((message) => createElement('p', {}, ...formatInlineCode(message))),
    ),
  );
  form.querySelector('output').replaceChildren(...notes);
}

function readAsBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject });
    reader.onload = () => resolve(reader.result.split(',')[1] ?? '');
    reader.readAsDataURL(file);
  });
}

async function toggleYamlMode() {
  const wasYamlMode = isYamlMode();
  const validated = await sendRequest('POST', '/api/settings/check', { settings: readSettings() });
  if (wasYamlMode) await replaceControls(validated.settings);
  else getElement('yaml').value = validated.yaml;
  setYamlMode(!wasYamlMode);
}

editor.addEventListener('submit', createHandler(submitJob));
getElement('test-url')?.addEventListener('submit', createHandler(testUrl));
getElement('save-profile')?.addEventListener('submit', createHandler(saveProfile));
getElement('heritrix')?.addEventListener('submit', createHandler(importHeritrixJob));
getElement('toggle-yaml')?.addEventListener('click', createHandler(toggleYamlMode));
