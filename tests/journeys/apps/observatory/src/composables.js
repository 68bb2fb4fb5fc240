import { ref, watchEffect } from 'vue';

export async function fetchJson(name, parameters) {
  return (await fetch(`/api/${name}?${new URLSearchParams(parameters)}`)).json();
}

export function useApi(name, getParameters = () => ({})) {
  const data = ref();
  watchEffect(async (onCleanup) => {
    let isStale = false;
    onCleanup(() => (isStale = true));
    const result = await fetchJson(name, getParameters());
    if (!isStale) data.value = result;
  });
  return data;
}

export function useMediaQuery(query) {
  const list = matchMedia(query);
  const matches = ref(list.matches);
  list.addEventListener('change', () => (matches.value = list.matches));
  return matches;
}
