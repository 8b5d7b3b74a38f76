"""How much evalweb takes in. Each number is far above real work; docs/limits.md says what happens past it."""

# What one command may produce.
OUTPUT_BYTES = 256 * 10**6
EVENTS = 100_000
FILE_BYTES = 4 * 10**9
PATCH_BYTES = 100 * 10**6

# Of an attempt's snapshots: one file, the changes that one holds, all of them together, and their number.
SNAPSHOT_FILE_BYTES = 5 * 10**6
SNAPSHOT_BYTES = 20 * 10**6
ALL_SNAPSHOTS_BYTES = 200 * 10**6
SNAPSHOTS = 500

# Over HTTP: a JSON body or a form, the files of one upload, and their number.
REQUEST_BYTES = 32 * 10**6
UPLOAD_BYTES = 300 * 10**6
UPLOAD_FILES = 1000
# For each token, or person in a browser, in each web process.
REQUESTS_PER_MINUTE = 6000
# For each websocket.
MESSAGE_BYTES = 2**20
MESSAGES_PER_MINUTE = 60_000

# One JSON value or line, which has to fit in memory. A JSONL file may have any number of lines.
DOCUMENT_BYTES = 500 * 10**6
PUSHED_ROW_BYTES = 100 * 10**6
REPORT_BYTES = 50 * 10**6
AGENT_FILES_BYTES = 50 * 10**6

# Zip and gzip. The ratio counts only past a size, since a small file may well be all blanks.
ARCHIVE_ENTRIES = 200_000
UNPACKED_BYTES = 4 * 10**9
PACKING_RATIO = 500
ANY_RATIO_BYTES = 250 * 10**6

# A task's start tree, tests or solution, and a harness's skills.
TREE_ENTRIES = 2_000_000
TREE_BYTES = 50 * 10**9
FOLDER_DEPTH = 200

# Levels of JSON, TOML, YAML and XML, and the values of a YAML text once its aliases are spelled out.
NESTING = 100
YAML_VALUES = 100_000
