"""What the commands for operators find out. They return records; `cli` renders them."""
