"""Building the tables anew from the decisions."""
