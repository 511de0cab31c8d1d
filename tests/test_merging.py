"""Shards grow and are merged, and at every instant each row is there once, for plain pandas too."""

import errno
import math
import os
import shutil
import subprocess
import sys

import killed
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from conftest import ROOT
from killed import deliver, row_of

from pipeline.core.errors import LimitError
from pipeline.experiment import driver
from pipeline.records import writer
from pipeline.records.folder import KEYS, SCHEMAS, Store, arrow_table, read_completion
from pipeline.records.writer import open_writer

WEEK_S = 7 * 24 * 3600
DIGEST_BYTES = 150  # of a row's ids and hashes, as text


@pytest.fixture
def store(tmp_path):
    with open_writer(store := Store(tmp_path / "out")):
        return store


@pytest.fixture
def merges(tmp_path, monkeypatch):
    """A few small shards are enough for a merge."""
    monkeypatch.setattr(writer, "MIN_FILES_SAVED", killed.MIN_FILES_SAVED)
    (one := tmp_path / "one").mkdir()
    (other := tmp_path / "other").mkdir()
    try:
        writer.exchange(one, other)
    except OSError:
        pytest.skip("this file system cannot exchange folders")


def litter(store, *groups, under="", tables=SCHEMAS, **more_columns):
    """As earlier releases did: a shard for each flush. Each letter of a group is a row."""
    for table in tables:
        (folder := store.folder / under / table).mkdir(parents=True, exist_ok=True)
        for number, keys in enumerate(groups, len(os.listdir(folder))):
            rows = arrow_table(table, [row_of(table, key) for key in keys])
            for name, value in more_columns.items():
                rows = rows.append_column(name, pa.array([value] * len(rows)))
            with open(folder / f"20200101T000000.000000-{number:06}.parquet", "wb") as stream:
                writer.write_shard(stream, rows)


def ids(folder, table="trials"):
    return pd.read_parquet(folder / table, columns=[KEYS[table]])[KEYS[table]].tolist()


def own_shards(store, table="trials", under=""):
    return [path for path in store.shards(table, under) if path.name[0] == "2"]


def sizes(store, table="trials", under=""):
    return list(map(store.count_rows, own_shards(store, table, under)))


def merge(store):
    with open_writer(store) as run:
        run.merge_small_shards()


def hidden(folder):
    return sorted(path.name for path in folder.rglob(".*") if path.name != ".lock")


def fails_with(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_week_of_slow_trials_leaves_hundreds_of_files(store, monkeypatch):
    """The files of a run are its rows over a full shard's, however many flushes and runs brought them."""
    flushes = WEEK_S / driver._FLUSH_S
    assert flushes > 300_000 and len(SCHEMAS) * math.ceil(flushes / writer.FULL_ROWS) < 200
    # For that, rows must fill a shard before bytes do, even with noise in every time.
    for schema in SCHEMAS.values():
        assert (8 * schema.types.count(pa.float64()) + DIGEST_BYTES) * writer.FULL_ROWS < writer.FULL_BYTES
    monkeypatch.setattr(writer, "FULL_ROWS", 10)
    keys = [f"{number:02}" for number in range(32)]
    for start in range(0, len(keys), 4):
        with open_writer(store) as run:
            for key in keys[start : start + 4]:
                deliver(run, key)
                assert store.read("trials", ["trial_id"])["trial_id"][-1].as_py() == key
    for table in SCHEMAS:
        assert sizes(store, table) == [10, 10, 10, 2] and ids(store.folder, table) == keys


def test_a_full_shard_is_never_written_again(store, monkeypatch):
    monkeypatch.setattr(writer, "FULL_BYTES", 50_000)
    with open_writer(store) as run:
        deliver(run, "long", error=os.urandom(60_000).hex())
        before = own_shards(store)[0].stat().st_ino
        deliver(run, "a")
        deliver(run, "b")
    assert sizes(store) == [1, 2] and own_shards(store)[0].stat().st_ino == before


def test_a_kill_at_any_step_loses_and_doubles_nothing(store, merges, monkeypatch):
    old = list("abcdefg")
    litter(store, "abcd", "e", "f", "g")
    (store.folder / "trials/_notes").write_text("mine")
    subprocess.run([sys.executable, killed.__file__, store.folder], check=True, timeout=600)
    monkeypatch.setattr(writer, "FULL_ROWS", killed.FULL_ROWS)
    states = set()
    for folder in store.folder.parent.glob("out-*"):
        instances, trials = ids(folder, "instances"), ids(folder)
        assert old == trials[: len(old)] and trials == instances[: len(trials)]
        assert instances == [*old, *killed.ARRIVING][: len(instances)]
        assert (folder / "trials/_notes").read_text() == "mine"
        copy = Store(folder)
        state = *(tuple(sizes(copy, table)) for table in SCHEMAS), any(folder.glob(".*.spare"))
        states.add(state)
        merge(copy)
        assert not hidden(folder) and not (folder / "stale").exists()
        assert [sum(sizes(copy, table)) for table in SCHEMAS] == [len(instances), len(trials)]
    parts, merged, grown, last = (4, 1, 1, 1), (4, 3), (4, 4), (4, 4, 1)
    while_merging = {(parts, parts, True), (merged, parts, True), (merged, merged, True)}
    assert states >= while_merging | {(grown, merged, False), (last, grown, False), (last, last, False)}


@pytest.mark.parametrize("interrupted", SCHEMAS)
def test_a_flush_that_is_interrupted_after_its_rename_can_be_repeated(store, monkeypatch, interrupted):
    def append_and_stop(tail, rows):
        append(tail, rows)
        if tail.path.parent.name == interrupted:
            raise KeyboardInterrupt

    append = writer.Tail.append
    with open_writer(store) as run:
        deliver(run, "a")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(writer.Tail, "append", append_and_stop)
            deliver(run, "b")
        run.flush()
        deliver(run, "c")
    assert ids(store.folder) == ids(store.folder, "instances") == list("abc")


def test_a_reader_that_listed_the_shards_earlier_sees_no_row_twice(store):
    litter(store, "ab", "c")
    listed = ds.dataset(store.folder / "trials")  # as pandas does, before it opens the files
    with open_writer(store) as run:
        deliver(run, "d")
        assert listed.to_table(["trial_id"])["trial_id"].to_pylist() == list("abcd")
        first, newest = own_shards(store)
        seen = store.read_shard(first, "trials")["trial_id"].to_pylist()
        run.retire_trials({"a"})
        run.add("trials", [row_of("trials", "a")])
        run.flush()
    assert seen + store.read_shard(newest, "trials")["trial_id"].to_pylist() == list("abcd")
    assert ids(store.folder) == list("bcda")


@pytest.mark.parametrize("step", ["shards", "read_shard"])
@pytest.mark.parametrize(
    "count",
    [lambda store: len(store.read("trials")), lambda store: read_completion(store).held["trials"].latest.total()],
)
def test_our_readers_start_again_after_a_merge(store, merges, monkeypatch, step, count):
    def with_a_merge(*arguments):
        found = usual(*arguments)
        if "trials" not in arguments or arguments[0] == store.folder / "trials/0-schema.parquet":
            return found
        monkeypatch.setattr(store, step, usual)
        merge(Store(store.folder))
        return found[:1] if step == "shards" else found  # a folder that is being emptied lists only some

    litter(store, *"abc")
    usual = getattr(store, step)
    monkeypatch.setattr(store, step, with_a_merge)
    assert count(store) == 3 and sizes(store) == [3]


def test_the_state_changes_when_a_shard_grows(store):
    with open_writer(store) as run:
        deliver(run, "a")
        before = store.state()
        deliver(run, "b")
    assert sizes(store) == [2] and store.state() != before


def test_rows_are_revised_and_replaced_in_a_shard_that_grows(store):
    def mark(row):
        row.error = (row.error or "") + "!"

    litter(store, "ab", extra=7)
    with open_writer(store) as run:
        run.expect_instances({"b"})
        run.revise("trials", {"a"}, mark)
        deliver(run, "c")
        run.revise("trials", {"a", "c"}, mark)
        run.add("instances", [row_of("instances", key, name="new") for key in "bd"])
        run.flush()
    trials, instances = (pq.read_table(*own_shards(store, table)).to_pydict() for table in ("trials", "instances"))
    assert [trials[name] for name in ("trial_id", "error", "extra")] == [list("bac"), [None, "!!", "!"], [7, 7, None]]
    assert [instances[name] for name in ("instance_id", "name")] == [list("acbd"), [None, None, "new", "new"]]
    assert instances["extra"] == [7, None, None, None]
    assert pd.read_parquet(store.folder / "stale/instances")["extra"].tolist() == [7]


def test_stale_shards_grow_and_merge_and_the_latest_row_comes_back(store, merges):
    litter(store, *"aaa", under="stale", tables=["instances"])
    litter(store, "a")
    for name in ("earlier", "latest", "lost"):
        with open_writer(store) as run:
            run.merge_small_shards()
            run.expect_instances({"a"})
            run.add("instances", [row_of("instances", "a", name=name)])
            run.flush()
    assert sizes(store, "instances", "stale") == [6]
    own_shards(store, "instances")[0].unlink()
    (store.folder / "stale/instances/21000101T000000.000000-000000.parquet").write_text("damaged")
    with open_writer(store) as run:
        assert run.restore_instances()
    assert pd.read_parquet(store.folder / "instances")["name"].tolist() == ["latest"]


def test_a_long_merge_that_is_interrupted_keeps_its_finished_rounds(store, merges, monkeypatch):
    def write_shard(stream, rows):
        if "e" in rows["instance_id"].to_pylist():
            raise KeyboardInterrupt
        writer.write_shard(stream, rows)

    litter(store, *"abcdef")
    monkeypatch.setattr(writer, "_FILES_PER_ROUND", 2)
    monkeypatch.setattr(writer, "_SMALL_PER_FULL", 1)
    monkeypatch.setattr(writer, "FULL_ROWS", 2)
    monkeypatch.setattr(writer, "write_shard", write_shard)
    with pytest.raises(KeyboardInterrupt):
        merge(store)
    assert sizes(store, "instances") == [2, 2, 1, 1] and not hidden(store.folder)
    assert ids(store.folder, "instances") == list("abcdef")


def test_a_merge_keeps_the_users_files_and_the_large_shards_as_they_are(store, merges, monkeypatch):
    def as_they_are():
        return {path: (path.lstat().st_mode, path.is_dir() or path.lstat().st_ino) for path in kept}

    monkeypatch.setattr(writer, "FULL_ROWS", 4)
    litter(store, *"abcde", "fgh", *"ij")
    folder = store.folder / "trials"
    (folder / "_plots/empty").mkdir(parents=True, mode=0o700)
    (folder / "_plots/a.png").write_text("mine")
    (folder / "_link").symlink_to("nowhere")
    folder.chmod(0o2750)
    kept = [folder, own_shards(store)[5], *folder.glob("_*"), *folder.glob("_plots/*")]
    before = as_they_are()
    merge(store)
    assert sizes(store) == [4, 1, 3, 2] and ids(store.folder) == list("abcdefghij")
    assert as_they_are() == before and not hidden(store.folder)


@pytest.mark.parametrize(("step", "merged"), [("_sync", False), ("exchange", True)])
def test_a_file_that_is_saved_during_a_merge_survives(store, merges, monkeypatch, step, merged):
    def after_saving(*paths):
        if paths[0].name == ".trials.spare":
            (store.folder / "trials/_late").write_text("mine")
        usual(*paths)

    litter(store, *"abc")
    usual = getattr(writer, step)
    monkeypatch.setattr(writer, step, after_saving)
    merge(store)
    assert [path.read_text() for path in store.folder.rglob("_late")] == ["mine"] and not hidden(store.folder)
    assert sizes(store) == ([3] if merged else [1, 1, 1])


@pytest.mark.parametrize(
    ("module", "name", "number"),
    [(writer, "exchange", errno.EINVAL), (os, "link", errno.EPERM), (writer, "write_shard", errno.ENOSPC)],
    ids=["as on NFS", "no hard links", "a full disk"],
)
def test_shards_that_cannot_be_merged_stay_and_still_grow(store, merges, monkeypatch, module, name, number):
    litter(store, *"abc")
    monkeypatch.setattr(module, name, fails_with(number))
    killed.work(store.folder)
    assert sizes(store) == [1, 1, 3] and ids(store.folder) == [*"abc", *killed.ARRIVING] and not hidden(store.folder)


def test_a_disk_without_room_for_the_grown_shard_takes_the_new_rows_alone(store, monkeypatch):
    def write_shard(stream, rows):
        (writer.write_shard if len(rows) <= room else fails_with(errno.ENOSPC))(stream, rows)

    litter(store, "ab")
    monkeypatch.setattr(writer, "write_shard", write_shard)
    with open_writer(store) as run:
        room = 1
        deliver(run, "c")
        room = 0
        with pytest.raises(LimitError, match="no room left"):
            deliver(run, "d")
        assert sizes(store) == [2, 1] and not hidden(store.folder)
        room = 1
        run.flush()
    assert ids(store.folder) == ids(store.folder, "instances") == list("abcd")


def test_a_damaged_shard_is_neither_merged_nor_grown(store, merges):
    litter(store, *"abcdef")
    _, bad_page, _, _, _, cut_short = own_shards(store)
    column = pq.read_metadata(bad_page).row_group(0).column(0)
    content = bytearray(bad_page.read_bytes())
    content[column.data_page_offset - 1] ^= 0xFF
    damaged = {bad_page: content, cut_short: cut_short.read_bytes()[:500]}
    for path, content in damaged.items():
        path.write_bytes(content)
    killed.work(store.folder)
    assert damaged == {path: path.read_bytes() for path in damaged} and len(own_shards(store)) == 4
    for path in damaged:
        path.unlink()
    assert ids(store.folder) == [*"acde", *killed.ARRIVING]


def test_columns_of_other_releases_are_kept_and_clashing_ones_stay_apart(store, merges):
    litter(store, "a")
    litter(store, "b", extra=7)
    litter(store, "c", extra="seven")
    litter(store, "d", other=True)
    merge(store)
    merged, apart = (pq.read_table(path).to_pydict() for path in own_shards(store))
    assert (merged["extra"], merged["other"], apart["extra"]) == ([None, 7, None], [None, None, True], ["seven"])


def test_what_is_linked_from_another_folder_is_not_written_to(store, merges, tmp_path):
    litter(store, *"abc")
    other = Store(tmp_path / "linked")
    (other.folder / "trials").mkdir(parents=True)
    for path in own_shards(store):
        (other.folder / "trials" / path.name).symlink_to(path)
    killed.work(other.folder)
    assert sizes(store) == [1, 1, 1] and sizes(other) == [1, 1, 1, 2]


def test_a_run_merges_what_two_releases_left_and_changes_no_row(sweeplab, merges):
    store, released = Store(sweeplab.folder / "out"), []
    for name in ("format1", "format1_evidence"):
        shutil.copytree(ROOT / "tests/data" / name, store.folder, dirs_exist_ok=True)
    for table in SCHEMAS:
        for path in own_shards(store, table):
            rows = pq.read_table(path)
            if table == "trials":
                released += rows.to_pylist()
            pq.write_table(rows[:1], path)
            pq.write_table(rows[1:], path.with_stem(f"{path.stem}1"))
    assert sweeplab.run("generator=played").summary["complete"]
    *stored, new = pq.read_table(store.folder / "trials").to_pylist()
    assert [{name: row[name] for name in old} for old, row in zip(released, stored, strict=True)] == released
    assert new["verified"] and [len(own_shards(store, table)) for table in SCHEMAS] == [1, 1]
