"""What damage cases are made of: byte-level views of a recorded node, and the cases' registry."""
