"""Azure's advance notices: reading them, the drain, and the agent that passes them on."""
