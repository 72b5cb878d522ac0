"""What is kept and checked after the fact: the records, the audit of deleted Nodes, and restoring one.

*News* is a Record that holds only what the controller or the audit has just learned. The archive merges news into what
is stored. The keeper joins these to a controller, and the reports and `restore` read the store.
"""
