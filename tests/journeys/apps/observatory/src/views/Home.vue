<script setup>
import { useMediaQuery } from '../composables.js';
import Term from '../Term.vue';

const isDark = useMediaQuery('(prefers-color-scheme: dark)');
const isNarrow = useMediaQuery('(max-width: 640px)');
</script>

<template>
  <h1>Weather observatory</h1>
  <img alt="The sky" :src="`/banners/${isDark ? 'night' : 'day'}-${isNarrow ? 'narrow' : 'wide'}.png`">
  <p>Eight stations record the <Term term="dew point" /> and every <Term term="squall" />.</p>
</template>
