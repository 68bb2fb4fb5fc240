"""mitmproxy addons. `proxy/server.py` lists them in running order."""
