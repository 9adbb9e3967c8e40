"""The stated limits. Anything beyond them is refused with a message that names the limit."""

FEATURES_MAX = 20_000
AGENTS_MAX = 2_000
# The agents whose rows are in one model, those that have gone included.
ACCOUNTS_MAX = 10_000
BLOCK_CELLS_MAX = 2**24
NEIGHBOURS_MAX = 256
NAME_CHARS_MAX = 200
MESSAGE_BYTES_MAX = 16 * 2**20
# Sums of squares of larger values would overflow.
MAGNITUDE_MAX = 1e100
