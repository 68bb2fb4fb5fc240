// A router whose routes are separate chunks, fetched when first visited.
import { lazy, Suspense } from 'react';
import { createRoot } from 'react-dom/client';
import { BrowserRouter, Link, Route, Routes } from 'react-router';
import Hours from './hours.jsx';

const Catalogue = lazy(() => import('./catalogue.jsx'));
const Cinema = lazy(() => import('./cinema.jsx'));
const Curator = lazy(() => import('./curator.jsx'));

createRoot(document.getElementById('root')).render(
  <BrowserRouter>
    <nav>
      <Link to="/catalogue">Catalogue</Link> <Link to="/cinema">Cinema</Link> <Hours />
    </nav>
    <Suspense fallback="Loading">
      <Routes>
        <Route index element={<h1>Welcome</h1>} />
        <Route path="catalogue" element={<Catalogue />} />
        <Route path="cinema" element={<Cinema />} />
        <Route path="curator" element={<Curator />} />
      </Routes>
    </Suspense>
  </BrowserRouter>,
);
