"""What a resuming worker is given, whichever SDK deferred."""

import pytest

from attemptlog.api.execution.deferral import resumption, wrap_for_old_worker


def wrapped(**content):
    return {"__type": "dict", "__var": content}


def rich(classname, data):
    return {"__classname__": classname, "__version__": 1, "__data__": data}


def for_old_worker(stored, event):
    method, arguments = resumption({"next_method": "done", "next_kwargs": stored}, event)
    response = {"next_method": method, "next_kwargs": arguments}
    wrap_for_old_worker(response)
    return response["next_method"], response["next_kwargs"]


@pytest.mark.parametrize(
    ("stored", "event", "given"),
    [
        ({"n": 7}, {"a": [{}]}, {"n": 7, "event": {"a": [{}]}}),
        (wrapped(n=7), {"a": [{}]}, wrapped(n=7, event=wrapped(a=[wrapped()]))),
        (None, None, {"event": None}),
        ({"event": "imported"}, None, {"event": "imported"}),
        ({"event": "earlier"}, False, {"event": False}),
    ],
)
def test_the_event_joins_the_arguments_in_their_encoding(stored, event, given):
    assert resumption({"next_method": "done", "next_kwargs": stored}, event) == ("done", given)


def test_plain_arguments_are_wrapped_for_an_old_worker_and_wrapped_ones_only_once():
    assert for_old_worker({"n": {"m": 1}}, 2) == ("done", wrapped(n=wrapped(m=1), event=2))
    assert for_old_worker(wrapped(n=wrapped(m=1)), 2) == ("done", wrapped(n=wrapped(m=1), event=2))
    pair = {"__type": "tuple", "__var": [1, wrapped()]}
    assert for_old_worker({"p": rich("builtins.tuple", [1, {}])}, 2) == ("done", wrapped(p=pair, event=2))


def test_arguments_that_a_worker_could_not_read_fail_the_task_with_the_cause():
    method, arguments = for_old_worker({"price": rich("decimal.Decimal", "1.5")}, None)
    assert method == "__fail__"
    assert "decimal.Decimal" in arguments["__var"]["error"]
    assert resumption({"next_method": "done", "next_kwargs": "gAAAA"}, None)[0] == "__fail__"


def test_a_deferral_that_names_no_method_runs_the_task_from_the_top():
    assert resumption({"note": "sent by a publisher"}, "event") == (None, None)
