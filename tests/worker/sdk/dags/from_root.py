"""What a Dag in a subfolder imports from the root of the Dag folder."""

GREETING = "from the root"
