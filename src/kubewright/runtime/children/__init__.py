"""Creating, updating, adopting and deleting the children of a parent."""
