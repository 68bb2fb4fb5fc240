"""A web archiving crawler that records what Chromium loads into WARC."""

import sys

__version__ = "0.1.0"

if sys.platform == "win32":  # before any import of fcntl fails with a traceback
    sys.exit("Error: browsercrawl does not run on Windows. Use WSL (`wsl --install`) or the container image.")
