"""Shards grow in place, and at every instant each row is stored exactly once, also for plain pandas."""

import errno
import math
import os
import shutil
import subprocess
import sys

import killed_writer
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from conftest import ROOT
from killed_writer import NEW_KEYS, deliver, make_row

from pipeline.core.errors import InputError, LimitError
from pipeline.records import writer
from pipeline.records.folder import KEYS, SCHEMAS, Store, arrow_table, read_completion
from pipeline.records.writer import open_writer, write_shard

FLUSHES_IN_A_WEEK = 7 * 24 * 3600 / 2
DIGEST_BYTES = 150  # of a row's ids and hashes, as text


@pytest.fixture
def store(tmp_path):
    with open_writer(store := Store(tmp_path / "out")):
        return store


def write_small_shards(store, *groups, under="", tables=SCHEMAS, **more_columns):
    """Write a shard for each group, as older releases did for each flush. Each letter of a group is a row."""
    for table in tables:
        (folder := store.folder / under / table).mkdir(parents=True, exist_ok=True)
        for number, keys in enumerate(groups, len(os.listdir(folder))):
            rows = arrow_table(table, [make_row(table, key) for key in keys])
            for name, value in more_columns.items():
                rows = rows.append_column(name, pa.array([value] * len(rows)))
            with open(folder / f"20200101T000000.000000-{number:06}.parquet", "wb") as stream:
                write_shard(stream, rows)


def ids(folder, table="trials"):
    return pd.read_parquet(folder / table, columns=[KEYS[table]])[KEYS[table]].tolist()


def data_shards(store, table="trials", under=""):
    return [path for path in store.shards(table, under) if path.name[0] == "2"]


def sizes(store, table="trials", under=""):
    return list(map(store.count_rows, data_shards(store, table, under)))


def hidden_files(folder):
    return sorted(path.name for path in folder.rglob(".*") if path.name != ".lock")


def test_the_number_of_files_follows_the_rows_and_not_the_flushes_or_runs(store, monkeypatch):
    assert len(SCHEMAS) * math.ceil(FLUSHES_IN_A_WEEK / writer.FULL_ROWS) < 200
    # For that, a shard must fill up by rows before it does by bytes, even if no time compresses.
    for schema in SCHEMAS.values():
        assert (8 * schema.types.count(pa.float64()) + DIGEST_BYTES) * writer.FULL_ROWS < writer.FULL_BYTES
    monkeypatch.setattr(writer, "FULL_ROWS", 3)
    for keys in ("ab", "cd", "ef", "g"):
        with open_writer(store) as run:
            for key in keys:
                deliver(run, key)
                assert store.read("trials", ["trial_id"])["trial_id"][-1].as_py() == key
    for table in SCHEMAS:
        assert sizes(store, table) == [3, 3, 1] and ids(store.folder, table) == list("abcdefg")


def test_a_full_shard_is_never_written_again(store, monkeypatch):
    monkeypatch.setattr(writer, "FULL_BYTES", 50_000)
    with open_writer(store) as run:
        deliver(run, "long", error=os.urandom(60_000).hex())
        before = data_shards(store)[0].stat().st_ino
        deliver(run, "a")
        deliver(run, "b")
    assert sizes(store) == [1, 2] and data_shards(store)[0].stat().st_ino == before


def test_a_kill_at_any_step_loses_and_duplicates_no_row(store):
    write_small_shards(store, "abc")
    (store.folder / "trials/_notes").write_text("mine")
    subprocess.run([sys.executable, killed_writer.__file__, store.folder], check=True, timeout=600)
    states = set()
    for folder in store.folder.parent.glob("out-*"):
        instances, trials = ids(folder, "instances"), ids(folder)
        assert trials[:3] == list("abc") and trials == instances[: len(trials)]
        assert instances == [*"abc", *NEW_KEYS][: len(instances)]
        with open_writer(copy := Store(folder)):
            assert not hidden_files(folder) and (folder / "trials/_notes").read_text() == "mine"
        states.add(tuple(tuple(sizes(copy, table)) for table in SCHEMAS))
    old, grown, last = (3,), (4,), (4, 1)
    assert states == {(old, old), (grown, old), (grown, grown), (last, grown), (last, last)}


@pytest.mark.parametrize("interrupted", SCHEMAS)
def test_a_flush_that_is_interrupted_after_its_rename_can_be_repeated(store, monkeypatch, interrupted):
    def append_and_stop(appender, rows):
        append(appender, rows)
        if appender.path.parent.name == interrupted:
            raise KeyboardInterrupt

    append = writer._ShardAppender.append
    with open_writer(store) as run:
        deliver(run, "a")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(writer._ShardAppender, "append", append_and_stop)
            deliver(run, "b")
        run.flush()
        deliver(run, "c")
    assert ids(store.folder) == ids(store.folder, "instances") == list("abc")


def test_a_reader_that_listed_the_shards_earlier_sees_no_row_twice(store):
    write_small_shards(store, "ab", "c")
    listed = ds.dataset(store.folder / "trials")  # pandas also lists the files before it opens them
    with open_writer(store) as run:
        deliver(run, "d")
        assert listed.to_table(["trial_id"])["trial_id"].to_pylist() == list("abcd")
        first, newest = data_shards(store)
        seen = store.read_shard(first, "trials")["trial_id"].to_pylist()
        run.retire_trials({"a"})
        run.add("trials", [make_row("trials", "a")])
        run.flush()
    assert seen + store.read_shard(newest, "trials")["trial_id"].to_pylist() == list("abcd")
    assert ids(store.folder) == list("bcda")


def test_a_shard_that_has_gone_is_an_error_and_is_not_skipped(store):
    write_small_shards(store, "a")
    (store.folder / "trials/gone.parquet").symlink_to("nowhere")
    assert store.state()
    for read in (lambda: store.read("trials"), lambda: read_completion(store)):
        with pytest.raises(InputError, match=r"cannot read .*gone\.parquet"):
            read()


def test_the_state_changes_when_a_shard_grows(store):
    with open_writer(store) as run:
        deliver(run, "a")
        before = store.state()
        deliver(run, "b")
    assert sizes(store) == [2] and store.state() != before


def test_rows_are_revised_and_replaced_in_a_shard_that_grows(store):
    def mark(row):
        row.error = (row.error or "") + "!"

    write_small_shards(store, "ab", extra=7)
    with open_writer(store) as run:
        run.mark_instances_for_replacement({"b"})
        run.revise("trials", {"a"}, mark)
        deliver(run, "c")
        run.revise("trials", {"a", "c"}, mark)
        run.add("instances", [make_row("instances", key, name="new") for key in "bd"])
        run.flush()
    trials, instances = (pq.read_table(*data_shards(store, table)).to_pydict() for table in ("trials", "instances"))
    assert [trials[name] for name in ("trial_id", "error", "extra")] == [list("bac"), [None, "!!", "!"], [7, 7, None]]
    assert [instances[name] for name in ("instance_id", "name")] == [list("acbd"), [None, None, "new", "new"]]
    assert instances["extra"] == [7, None, None, None]
    assert pd.read_parquet(store.folder / "stale/instances")["extra"].tolist() == [7]


def test_stale_shards_grow_and_a_lost_instance_is_restored_from_its_latest_row(store):
    write_small_shards(store, "a", "a", under="stale", tables=["instances"])
    write_small_shards(store, "a")
    for name in ("earlier", "latest", "lost"):
        with open_writer(store) as run:
            run.mark_instances_for_replacement({"a"})
            run.add("instances", [make_row("instances", "a", name=name)])
            run.flush()
    assert sizes(store, "instances", "stale") == [1, 4]
    data_shards(store, "instances")[0].unlink()
    (store.folder / "stale/instances/21000101T000000.000000-000000.parquet").write_text("damaged")
    with open_writer(store) as run:
        assert run.restore_instances()
    assert pd.read_parquet(store.folder / "instances")["name"].tolist() == ["latest"]


def test_a_disk_without_room_for_the_grown_shard_takes_the_new_rows_alone(store, monkeypatch):
    def write_if_it_fits(stream, rows):
        if len(rows) > room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_shard(stream, rows)

    write_small_shards(store, "ab")
    monkeypatch.setattr(writer, "write_shard", write_if_it_fits)
    with open_writer(store) as run:
        room = 1
        deliver(run, "c")
        room = 0
        with pytest.raises(LimitError, match="no space is left"):
            deliver(run, "d")
        assert sizes(store) == [2, 1] and not hidden_files(store.folder)
        room = 1
        run.flush()
    assert ids(store.folder) == ids(store.folder, "instances") == list("abcd")


@pytest.mark.parametrize("damage", ["a flipped byte", "cut short"])
def test_a_damaged_shard_is_not_appended_to(store, damage):
    write_small_shards(store, "a", "b")
    newest = data_shards(store)[-1]
    content = bytearray(newest.read_bytes())
    if damage == "cut short":
        del content[500:]
    else:
        content[pq.read_metadata(newest).row_group(0).column(0).data_page_offset - 1] ^= 0xFF
    newest.write_bytes(content)
    killed_writer.work(store.folder)
    assert newest.read_bytes() == content and read_completion(store).counts["trials"].damaged_shards == 1
    newest.unlink()
    assert ids(store.folder) == ["a", *NEW_KEYS]


def test_a_shard_that_is_linked_from_another_folder_is_not_appended_to(store, tmp_path):
    write_small_shards(store, "a")
    other = Store(tmp_path / "linked")
    (other.folder / "trials").mkdir(parents=True)
    for path in data_shards(store):
        (other.folder / "trials" / path.name).symlink_to(path)
    killed_writer.work(other.folder)
    assert sizes(store) == [1] and sizes(other) == [1, 2]


@pytest.mark.parametrize("was_exchanged", [False, True])
def test_a_folder_that_an_older_release_left_in_the_middle_of_a_merge_opens_whole(store, was_exchanged):
    """That release built a table's merged form in a hidden folder, and then exchanged the two folders."""
    write_small_shards(store, *"abc")
    table, spare = store.folder / "trials", store.folder / ".trials.spare"
    spare.mkdir()
    os.link(table / "0-schema.parquet", spare / "0-schema.parquet")
    with open(spare / "20200101T000000.000000-000001-merged-20200102T000000.000000.parquet", "wb") as stream:
        write_shard(stream, store.read("trials"))
    if was_exchanged:
        parts = table.rename(store.folder / "parts")
        spare.rename(table)
        parts.rename(spare)
    killed_writer.work(store.folder)
    assert ids(store.folder) == store.read("trials")["trial_id"].to_pylist() == [*"abc", *NEW_KEYS]
    assert sizes(store) == ([5] if was_exchanged else [1, 1, 3])


def test_a_run_appends_to_the_small_shards_of_two_releases_and_changes_no_row(sweeplab):
    store, released = Store(sweeplab.folder / "out"), []
    for name in ("format1", "format1_evidence"):
        shutil.copytree(ROOT / "tests/data" / name, store.folder, dirs_exist_ok=True)
    for path in data_shards(store):
        released += pq.read_table(path).to_pylist()
    before = data_shards(store)
    assert sweeplab.run("generator=played").summary["complete"]
    *stored, new = pq.read_table(store.folder / "trials").to_pylist()
    assert [{name: row[name] for name in old} for old, row in zip(released, stored, strict=True)] == released
    assert new["verified"] and data_shards(store) == before
