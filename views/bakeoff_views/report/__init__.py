"""Results in words. A report is a list of blocks, which `markdown` and the command line each draw in their own way."""
