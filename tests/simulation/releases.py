"""Later versions of the rules, each of which decides the same log differently."""

from datetime import timedelta

from attemptlog.state.sequencer import CURRENT_RULES, Rules


def rules_of(version):
    """Every UUID differs, and so can the try at which a task stops retrying."""
    step = version - CURRENT_RULES.version

    def settle(store, command, log_time, *others):
        if command.type == "register":
            command = command.model_copy(update={"retries": command.retries + step % 2})
        return CURRENT_RULES.settle(store, command, log_time + timedelta(milliseconds=step), *others)

    return Rules(version, settle) if step else CURRENT_RULES
