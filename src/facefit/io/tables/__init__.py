"""Results as rows: which columns a table has, and how it is stored."""
