<script setup>
import { useApi } from './composables.js';

const { id, kind } = defineProps(['id', 'kind']);
const record = useApi(kind, () => ({ id }));
</script>

<template>
  <p>{{ record?.text }}</p>
</template>
