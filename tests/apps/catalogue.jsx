// A virtual list: a row exists, and fetches its data, only while it is in view. One in the middle has a link.
import { useEffect, useState } from 'react';
import { Link } from 'react-router';
import { List } from 'react-window';

function Row({ index, style }) {
  const [exhibit, setExhibit] = useState();
  useEffect(() => {
    fetch(`/exhibits/${index}.json`)
      .then((response) => response.json())
      .then(setExhibit);
  }, [index]);
  return (
    <div style={style}>
      {exhibit?.name} {exhibit?.link && <Link to={exhibit.link}>Ask the curator</Link>}
    </div>
  );
}

export default function Catalogue() {
  return <List rowComponent={Row} rowCount={80} rowHeight={60} rowProps={{}} style={{ height: 480 }} />;
}
