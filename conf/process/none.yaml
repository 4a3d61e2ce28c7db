# For model=monitor with no description: the tags are the table's numeric columns.
name: none
