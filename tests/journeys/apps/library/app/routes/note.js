export function loader({ params }) {
  return `Note on ${params.kind} ${params.key}`;
}
