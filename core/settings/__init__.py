"""One set of validated settings for options, environment variables, TOML keys and Python."""
