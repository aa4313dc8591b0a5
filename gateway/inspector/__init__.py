"""The inspector: a page of plain modules in `static/`, and the JSON that it reads, a screenful at a time."""
