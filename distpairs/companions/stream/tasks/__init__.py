"""The tasks, which the table in task.py lists by name."""
