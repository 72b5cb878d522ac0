"""Azure's advance notice: reading it from a Node, draining the Node, and the agent that passes notices on.

A notice is never proof. It drains a live Node, and the rest of nodelife deals with the machine's death.
"""
