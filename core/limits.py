"""The stated limits. Anything beyond them is refused with a message that names the limit."""

# Every agent's join and roster name all the columns.
FEATURES_MAX = 20_000
# One coordinator hears them all, on one core.
AGENTS_MAX = 2_000
# The agents whose rows are in one model, those that have gone included.
ACCOUNTS_MAX = 10_000
# An agent holds a block's rows in memory until they leave: this is 128 MiB.
BLOCK_CELLS_MAX = 2**24
# Each costs an agent a connection, and a message in every round.
NEIGHBOURS_MAX = 256
# A name may also name a file, where 255 bytes is the usual limit.
NAME_CHARS_MAX = 200
# The most that a peer can make an agent take in at once.
MESSAGE_BYTES_MAX = 16 * 2**20
# Sums of squares of larger values would overflow.
MAGNITUDE_MAX = 1e100
