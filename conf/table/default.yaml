# How users' tables are read. See docs/tables.md.

# The file's tag and unit for a channel, or for time, date or run:
#   T: {tag: TI-101.PV, unit: degC}
#   run: Batch
columns: {}
header: null  # the column names in order, for a file without a header row
sheet: null  # a workbook's sheet; null takes the one that has the columns
encoding: utf-8  # a byte-order mark wins over this
decimal: null  # "." or ","; null tells from the cells, and stops where they are ambiguous
dayfirst: null  # true if 01/02/2024 is in February; null tells from the dates, and stops where they are ambiguous
date_format: null  # a strptime format, for timestamps that are not recognised
timezone: null  # such as Europe/Oslo, for local timestamps across a change of summer time
missing: []  # numbers that stand for a missing reading, such as -9999
max_gap: 3  # readings up to this many rows of dt apart are joined; a longer gap splits the run
max_megabytes: 4000  # on disk, for a file or a whole folder
