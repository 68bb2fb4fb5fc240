export default function OpeningHours() {
  return <p>The reading room closes at five.</p>;
}
