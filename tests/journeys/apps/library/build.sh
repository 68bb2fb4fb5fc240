set -e
npm ci --ignore-scripts --prefer-offline --no-audit
node_modules/.bin/react-router build
node write-search-index.js
