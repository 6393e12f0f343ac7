"""One function per command. Within each, the first rule that matches decides."""
