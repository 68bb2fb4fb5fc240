<script setup>
import { ElPopover } from 'element-plus';
import { ref } from 'vue';
import { fetchJson } from './composables.js';

const { term } = defineProps(['term']);
const definition = ref();

async function loadDefinition() {
  definition.value ??= await fetchJson('glossary', { term });
}
</script>

<template>
  <ElPopover trigger="hover" :content="definition?.text ?? 'Loading'" @before-enter="loadDefinition">
    <template #reference><span style="border-bottom: 1px dotted">{{ term }}</span></template>
  </ElPopover>
</template>
