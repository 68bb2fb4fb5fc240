HOST=127.0.0.2 PORT=8000 NODE_ENV=production exec node_modules/.bin/react-router-serve build/server/index.js
