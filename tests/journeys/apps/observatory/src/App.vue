<script setup>
import { ElButton, ElDrawer } from 'element-plus';
import { defineAsyncComponent, ref } from 'vue';
import { useMediaQuery } from './composables.js';
import Navigation from './Navigation.vue';

const Alerts = defineAsyncComponent(() => import('./Alerts.vue'));
const isNarrow = useMediaQuery('(max-width: 640px)');
const isDrawerOpen = ref(false);
</script>

<template>
  <header>
    <template v-if="isNarrow">
      <ElButton aria-label="Open navigation" @click="isDrawerOpen = true">☰</ElButton>
      <ElDrawer v-model="isDrawerOpen" size="80%">
        <Alerts />
        <Navigation @click="isDrawerOpen = false" />
      </ElDrawer>
    </template>
    <Navigation v-else />
  </header>
  <main><RouterView /></main>
</template>
