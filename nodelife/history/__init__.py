"""What is kept and checked after the fact: the records, and the audit of deleted Nodes."""
