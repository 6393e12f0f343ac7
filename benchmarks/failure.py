"""A figure counts only if the work behind it was really done."""


class BenchmarkFailed(Exception):
    pass


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchmarkFailed(f"{what}: found {found}, expected {wanted}")
