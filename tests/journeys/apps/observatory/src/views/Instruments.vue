<script setup>
import { ElTree } from 'element-plus';
import { fetchJson } from '../composables.js';

async function loadChildren(node, resolve) {
  resolve(await fetchJson('instruments', { parent: node.level ? node.data.name : 'root' }));
}
</script>

<template>
  <h1>Instruments</h1>
  <ElTree lazy :load="loadChildren" :props="{ label: 'name', isLeaf: 'leaf' }" />
</template>
