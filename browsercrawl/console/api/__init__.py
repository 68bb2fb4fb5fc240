"""The HTTP API. The HTML views call its functions, and their buttons call its routes."""
