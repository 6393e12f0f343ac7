"""The scheduler. It only proposes guarded commands, so any number of them may run."""
