import { useFetcher } from 'react-router';

export function useNote(kind) {
  const { data, load } = useFetcher();
  return [data, (key) => load(`/notes/${kind}/${key}`)];
}
