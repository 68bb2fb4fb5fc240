"""The recording proxy. The only package that imports mitmproxy."""
