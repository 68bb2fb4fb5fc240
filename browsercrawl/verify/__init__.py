"""Archive verification: fixity checks, offline replay, and patching of missing resources."""
