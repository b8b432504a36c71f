"""From a table of faces to measures of people, events, and a report on quality."""
