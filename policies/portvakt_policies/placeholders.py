"""The shape of what stands in for a masked value, for those who make, keep or refuse one."""

PREFIX = "MASKED_"
# Plain in JSON, YAML, .env, URLs and shells. No two can overlap, since only the start has an M.
PATTERN = PREFIX + "[a-z0-9-]{1,40}_[0-9a-f]{16}"
LONGEST = len(PREFIX) + 40 + 1 + 16
