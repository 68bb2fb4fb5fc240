<template>
  <nav style="display: flex; flex-wrap: wrap; gap: 16px">
    <RouterLink to="/">Home</RouterLink>
    <RouterLink to="/stations">Stations</RouterLink>
    <RouterLink to="/readings">Readings</RouterLink>
    <RouterLink to="/reports">Reports</RouterLink>
    <RouterLink to="/instruments">Instruments</RouterLink>
    <RouterLink to="/map">Map</RouterLink>
  </nav>
</template>
