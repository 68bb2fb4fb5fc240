import '@mantine/core/styles.css';
import { Burger, ColorSchemeScript, Drawer, Group, MantineProvider, mantineHtmlProps } from '@mantine/core';
import { useDisclosure } from '@mantine/hooks';
import { lazy, Suspense } from 'react';
import { Link, Links, Outlet, Scripts } from 'react-router';

const OpeningHours = lazy(() => import('./opening-hours.jsx'));
const SECTIONS = ['Books', 'Visit', 'Events', 'Restricted', 'Search', 'Manuscript'];

function Navigation(props) {
  return (
    <Group component="nav" {...props}>
      {SECTIONS.map((name) => (
        <Link key={name} to={`/${name.toLowerCase()}`} prefetch="none">
          {name}
        </Link>
      ))}
    </Group>
  );
}

export default function Root() {
  const [isDrawerOpen, drawer] = useDisclosure();
  return (
    <html lang="en" {...mantineHtmlProps}>
      <head>
        <meta charSet="utf-8" />
        <meta name="viewport" content="width=device-width" />
        <title>Rare book library</title>
        <ColorSchemeScript defaultColorScheme="auto" />
        <Links />
      </head>
      <body>
        <MantineProvider defaultColorScheme="auto">
          <Navigation visibleFrom="sm" />
          <Burger hiddenFrom="sm" aria-label="Open navigation" onClick={drawer.open} />
          <Drawer opened={isDrawerOpen} onClose={drawer.close}>
            <Suspense>
              <OpeningHours />
            </Suspense>
            <Navigation onClick={drawer.close} />
          </Drawer>
          <main style={{ maxWidth: 720, padding: 16 }}>
            <Outlet />
          </main>
        </MantineProvider>
        <Scripts />
      </body>
    </html>
  );
}
