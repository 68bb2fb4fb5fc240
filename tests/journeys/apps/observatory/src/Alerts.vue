<script setup>
import { useApi } from './composables.js';

const alerts = useApi('alerts');
</script>

<template>
  <p>{{ alerts?.text }}</p>
</template>
