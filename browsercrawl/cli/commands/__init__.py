"""One module per command. The module's name is the command's name."""
