"""Knowing what a look-up in the file must find, without trusting the file or holding it in memory.

A look-up's seal is the sum of the checksums of the rows that it should find, and zero if there are none. Seals lie in
the file, at an address hashed from the look-up. Memory holds one sum for each range of addresses, and a seal is only
ever read together with its range. So a row or seal that is altered, lost, stale or out of place never adds up.
"""

import random
from array import array
from hashlib import blake2b
from typing import Final

import msgspec

from attemptlog.state.cache_file import CacheFile

MODULUS: Final = 2**31 - 1
SCHEMA = """
CREATE TABLE IF NOT EXISTS seal (address INTEGER PRIMARY KEY, seal INTEGER NOT NULL);
CREATE TRIGGER IF NOT EXISTS drop_empty_seal AFTER UPDATE ON seal WHEN new.seal = 0
    BEGIN DELETE FROM seal WHERE address = new.address; END;
"""
_RANGE_BITS = 47
_RANGES = 2 ** (63 - _RANGE_BITS)
# Weighting a seal by its address makes a sum notice a damaged address too.
_WEIGHTS = 65521
_MOST_PENDING = 10_000
_READ = f"""
SELECT ifnull(sum((address % {_WEIGHTS} + 1) * seal) % {MODULUS}, 0), ifnull(sum(seal) FILTER (WHERE address = ?), 0)
FROM seal WHERE address BETWEEN ? AND ?
"""
_ADD = f"INSERT INTO seal VALUES (?, ?) ON CONFLICT DO UPDATE SET seal = (seal + excluded.seal) % {MODULUS}"
_pack = msgspec.msgpack.Encoder().encode


class Seals:
    def __init__(self, file: CacheFile, salt: bytes | None = None, sums: bytes | None = None) -> None:
        # Two look-ups with one address would look like damage. The next file has another salt.
        self.salt = salt or random.randbytes(16)
        self.sums = array("I", sums or bytes(4 * _RANGES))
        self._file = file
        self._pending: dict[int, int] = {}

    def address(self, look_up: tuple[object, ...]) -> int:
        return int.from_bytes(blake2b(_pack(look_up), digest_size=8, salt=self.salt).digest()) >> 1

    def read(self, address: int) -> int:
        index = address >> _RANGE_BITS
        first = index << _RANGE_BITS
        with self._file as connection:
            total, seal = connection.execute(_READ, (address, first, first + 2**_RANGE_BITS - 1)).fetchone()
        if total != self.sums[index]:
            raise self._file.damaged("its seals do not add up")
        return (int(seal) + self._pending.get(address, 0)) % MODULUS

    def add(self, address: int, amount: int) -> None:
        self._pending[address] = (self._pending.get(address, 0) + amount) % MODULUS
        if len(self._pending) >= _MOST_PENDING:
            self.write()

    def write(self) -> None:
        """In order of address, which touches each page once. A damaged seal stays as far off as it was."""
        amounts = sorted(item for item in self._pending.items() if item[1])
        with self._file as connection:
            connection.executemany(_ADD, amounts)
        for address, amount in amounts:
            index = address >> _RANGE_BITS
            self.sums[index] = (self.sums[index] + (address % _WEIGHTS + 1) * amount) % MODULUS
        self._pending = {}
