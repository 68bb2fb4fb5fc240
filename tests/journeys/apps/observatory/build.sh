set -e
npm ci --ignore-scripts --prefer-offline --no-audit
node_modules/.bin/vite build
