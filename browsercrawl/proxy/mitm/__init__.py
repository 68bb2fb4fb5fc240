"""Extensions of mitmproxy's HTTP layer. The only package that uses private mitmproxy, h11 and h2 names."""
