"""Each thing that a user can ask for, once. The command, the viewer and Python all call it."""
