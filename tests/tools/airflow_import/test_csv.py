"""CSV files as spreadsheets and editors save them."""

import csv
import random
import unicodedata

import pytest

from attemptlog.base.errors import BadInput
from tests.tools.airflow_import.support import SAMPLE, copy_of_sample, export, offline, read_csv, row, write_csv

TABLES = ("task_instance", "task_instance_history", "dag_run", "serialized_dag")


def as_text(change, encoding="utf-8"):
    return lambda path: path.write_bytes(change(path.read_text(encoding="utf-8")).encode(encoding))


def as_rows(change=lambda rows: rows, **dialect):
    return lambda path: write_csv(path, change(read_csv(path)), **dialect)


def each_cell(change):
    return as_rows(lambda rows: [dict(change(name, value) for name, value in item.items()) for item in rows])


def with_column(column, value):
    return each_cell(lambda name, old: (name, value if name == column else old))


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(as_text(lambda text: text.replace("\n", "\r\n"), "utf-8-sig"), id="bom and crlf"),
        pytest.param(as_text(str, "utf-16"), id="utf-16"),
        pytest.param(as_text(str, "utf-16-be"), id="utf-16 with no mark"),
        pytest.param(as_text(str, "utf-32"), id="utf-32"),
        pytest.param(as_text(lambda text: f"sep=,\nExport of Monday,,\n\n{text},,,\n\n"), id="title and empty rows"),
        pytest.param(as_text(lambda text: text + text.partition("\n")[0]), id="repeated header"),
        pytest.param(as_rows(delimiter=";", quoting=csv.QUOTE_ALL), id="semicolons"),
        pytest.param(as_rows(delimiter="\t"), id="tabs"),
        pytest.param(as_rows(lambda rows: random.Random(1).sample(rows, len(rows))), id="any order"),
        pytest.param(each_cell(lambda name, value: (name.upper(), value or "NULL")), id="capitals and NULL"),
        pytest.param(each_cell(lambda name, value: (name, value + ",0" * value.isdigit())), id="decimal commas"),
    ],
)
async def test_saved_files_read_like_clean_ones(tmp_path, save):
    folder = copy_of_sample(tmp_path)
    for table in TABLES:
        save(folder / f"{table}.csv")
    assert (await offline(folder)).commands == (await offline(SAMPLE)).commands


@pytest.mark.parametrize(
    ("table", "save", "cause"),
    [
        ("task_instance", as_text(str, "cp1252"), "line 2: the encoding is not UTF-8"),
        ("task_instance", as_text(lambda text: unicodedata.normalize("NFD", text)), "spaces or accents"),
        ("task_instance", as_text(lambda text: text.encode().decode("cp1252")), "spaces or accents"),
        ("task_instance", as_text(lambda text: text[:-200]), "line 61: .* cut short"),
        ("task_instance", as_text(lambda text: text.partition("\n")[2]), "no header row"),
        ("task_instance", as_text(lambda text: text.replace("max_tries", "most")), "no column max_tries"),
        ("task_instance", as_text(lambda text: text.replace("pool_slots", "state")), "more than one column state"),
        ("task_instance", as_text(lambda text: "PK\x03\x04" + text), "a workbook"),
        ("task_instance", with_column("end_date", "01/02/2026 05:57"), "line 2: end_date '01/02/2026 05:57' is not"),
        ("task_instance", with_column("end_date", "57:33.8"), "a spreadsheet may have reformatted it"),
        ("task_instance", with_column("pid", "24.000"), "not a plain whole number"),
        ("task_instance", with_column("retry_delay_override", "10,800"), "decimal comma or a thousands separator"),
        ("task_instance_history", with_column("task_instance_id", "1.2E+31"), "is not a UUID"),
        ("task_instance_history", lambda path: path.unlink(), "has no task_instance_history"),
        ("serialized_dag", with_column("data", '{"dag": "'.ljust(32767, "x")), "cuts a cell at 32,767"),
        ("serialized_dag", with_column("data", "{}"), "Dag sample_etl, .* holds a Dag"),
        ("dag_run", lambda path: path.rename(path.with_suffix(".xlsx")), "save it as dag_run.csv"),
    ],
)
async def test_a_spoiled_file_gets_a_message_naming_the_cause(tmp_path, table, save, cause):
    folder = copy_of_sample(tmp_path)
    save(folder / f"{table}.csv")
    with pytest.raises(BadInput, match=cause):
        await offline(folder)


async def test_a_time_without_a_zone_is_utc_and_the_report_says_so(tmp_path):
    result = await offline(export(tmp_path, [row(1, "success", end_date="2026-01-02 03:04:05")]))
    assert result.live().end_date.isoformat() == "2026-01-02T03:04:05+00:00"
    assert any("read as UTC" in warning for warning in result.loaded.warnings)


@pytest.mark.parametrize("written", ["03:04:05.5 UTC", "03:04:05,5gmt", "03:04:05.5z", "05:04:05.500 +0200"])
async def test_zones_are_read_as_other_programs_spell_them(tmp_path, written):
    result = await offline(export(tmp_path, [row(1, "success", end_date=f"2026-01-02 {written}")]))
    assert result.live().end_date.isoformat() == "2026-01-02T03:04:05.500000+00:00"


def archive(folder, table, kept=0):
    """As two runs of `airflow db clean`, the second with a batch size, and then `db export-archived`."""
    rows = read_csv(path := folder / f"{table}.csv")
    path.unlink()
    if kept:
        write_csv(path, rows[:kept])
    for index, suffix in enumerate(("20260401120000", "20260501120000__b1", "20260501120000__b2")):
        write_csv(folder / f"_airflow_deleted__{table}__{suffix}.csv", rows[kept + index :: 3])


@pytest.mark.parametrize("kept", [0, 7])
async def test_archives_are_read_as_airflow_names_them_even_beside_the_rows_that_it_kept(tmp_path, kept):
    folder = copy_of_sample(tmp_path)
    archive(folder, "task_instance", kept)
    archive(folder, "task_instance_history", kept)
    assert (await offline(folder)).commands == (await offline(SAMPLE)).commands


async def test_archives_of_tasks_that_were_never_retried_need_no_history_file(tmp_path):
    folder = export(tmp_path, [row(1, "success")])
    (folder / "task_instance.csv").rename(folder / "_airflow_deleted__task_instance__20260401120000.csv")
    (folder / "task_instance_history.csv").unlink()
    result = await offline(folder)
    assert result.live().state == "success"
    assert any("taken as empty" in warning for warning in result.loaded.warnings)


async def test_an_archive_with_other_columns_is_named(tmp_path):
    folder = copy_of_sample(tmp_path)
    archive(folder, "task_instance")
    as_text(lambda text: text.replace("hostname", "host"))(next(folder.glob("*__b2.csv")))
    with pytest.raises(BadInput, match=r"__b2\.csv has no column hostname"):
        await offline(folder)
