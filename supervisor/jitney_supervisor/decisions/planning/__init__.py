"""How a task gets its plan, and more of one."""
