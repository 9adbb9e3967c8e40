"""Tables as people save them: cells, columns, delimited text, JSON rows and arrays."""
