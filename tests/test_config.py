"""Composing and validating configs: each spelling is read as intended, or refused with a message that helps."""

import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pytest
import yaml

from pipeline import InputError
from pipeline.experiment.config import syntax
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.plan import Plan


def plan(*overrides, folder=None):
    return Plan(settings_of(compose(["experiment=blank", *overrides], folder)))


def ids(*overrides):
    made = plan(*overrides)
    return {trial_id for index in range(made.num_instances) for trial_id in made.ids(index).trial_ids}


def value_at(config, key):
    for name in key.split("."):
        config = config[name]
    return config


@pytest.fixture
def user_file(tmp_path):
    """A function that writes one of the user's config files, and returns the folder for `--config-dir`."""

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path

    return write


SPELLINGS = {
    "generators.kcnf.variables=range(10,50,10)": [10, 20, 30, 40],
    "generators.kcnf.variables=5,range(10, 30, 10),logrange(100,10000,3)": [5, 10, 20, 100, 1000, 10000],
    "generators.kcnf.variables=sort(range(3,6),reverse=true)": [5, 4, 3],
    "generators.kcnf.variables=logrange(3,6,10)": [3, 4, 5, 6],
    "generators.kcnf.ratio=range(4,4.35,0.1)": [4.0, 4.1, 4.2, 4.3],
    "generators.kcnf.ratio=logrange(1.0,2,3)": [1.0, 1.41421, 2.0],
    "backend=cadical,highs": ["cadical", "highs"],
    "presolve=choice(true,false)": [True, False],
    "seed=range(3)": [0, 1, 2],
    "name=run#2": "run#2",
    "name=2026": "2026",
    "output=it's, (1)\\": "it's, (1)\\",
    "output=results/${seed}#2": "results/0#2",
    "budget_s=1:30:00": 5400,
    "cluster.tls_cert=~/me.pem": "~/me.pem",
    "cluster.directives=[--qos=long]": ["--qos=long"],
    "cluster.directives=[--constraint=a,b, --gres=gpu:1]": ["--constraint=a,b", "--gres=gpu:1"],
    "cluster.directives=['--qos=long',--exclusive]": ["--qos=long", "--exclusive"],
    "cluster.directives=--qos=long": ["--qos=long"],
    "cluster.partition=a,b": "a,b",
    "cluster.partition=null": None,
    "cluster.account=12345": "12345",
    "cluster.account=0123": "0123",
    "cluster.account=1e5": "1e5",
    "cluster.prologue=[cd ${SLURM_TMPDIR}]": ["cd ${SLURM_TMPDIR}"],
    "cluster.prologue=[export TMP=${SLURM_TMPDIR:-/tmp}/${name}]": ["export TMP=${SLURM_TMPDIR:-/tmp}/blank"],
    "cluster.prologue=['cd \\${here}']": ["cd ${here}"],
    "cluster.walltime_minutes=1:30:00": 90,
    "cluster.walltime_minutes=2-00:00:30": 2881,
    "cluster.walltime_minutes=30:00": 30,
    "cluster.walltime_minutes=30:01": 31,
    "cluster.walltime_minutes=1-12": 2160,
    "cluster.walltime_minutes=1-12:30": 2190,
    "limits.timeout_s=1:30": 90,
    "limits.timeout_s=1:30.5": 90.5,
}


@pytest.mark.parametrize("override", SPELLINGS)
def test_an_override_is_read_as_its_key_requires(override):
    config = compose(["experiment=blank", "cluster=slurm", override])
    assert value_at(config, override.partition("=")[0]) == SPELLINGS[override]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("cluster.log_folder=${SLURM_TMPDIR}/logs", "cluster.log_folder: .*'\\${oc.env:SLURM_TMPDIR}'"),
        ("cluster.walltime_minutes=1:75:00", "whole number"),
        ("samples=1,2", "-m"),
        ("generators.kcnf.variables=range(5,5)", "no values"),
        ("generators.kcnf.variables=range(1,9,0)", "variables"),
        ("generators.kcnf.variables=logrange(0,9,3)", "above 0"),
        ("generators.kcnf.ratio=interval(1,2)", "list the values"),
        ("generators.kcnf={variables:[5,6],ratio:[1,2,3],zip:[variables,ratio]}", "variables has 2, ratio has 3"),
        ("generators.kcnf.zip=[variables,rato]", "did you mean 'ratio'"),
        ("generators.kcnf.zip=variables", "two or more"),
        ("backends.cadical.elm=false", "did you mean 'backends.cadical.elim'"),
        ("backends.cadical.chrono=3", "at most 2"),
        ("backends.cadical.seed=-1", "at least 0"),
        ("outputs=plantd", "did you mean 'planted'"),
        ("stop_after=0", "^stop_after must be at least 1, not 0$"),
        ("samples=true", "^samples must be a whole number, not True$"),
        ("~samples", "^samples needs a value$"),
        ("seed=1,-1", "^seed must be at least 0, not -1$"),
        ("presolve=1", "^presolve must be true or false, not 1$"),
        ("layout=[]", "^layout is an empty list"),
        ("arithmetic=flot", "^arithmetic: unknown value 'flot'; did you mean 'float'"),
        ("+config=1", "^unknown option 'config'"),
        ("limits=3", "^limits must be a set of keys and values, not 3$"),
        ("output=", "^output needs the name of a folder$"),
        ("exclude=[3]", "^exclude must be a list of mappings"),
        ("exclude=[{task:cont}]", "^exclude: unknown task 'cont'; did you mean 'count'"),
        ("generators.adder.bitz=3", "did you mean 'generators.adder.bits'"),
    ],
)
def test_a_bad_override_gets_a_plain_message(override, message):
    with pytest.raises(InputError, match=message), warnings.catch_warnings(action="ignore"):
        plan("cluster=slurm", override)


def test_a_range_with_too_many_values_is_refused(monkeypatch):
    monkeypatch.setattr(syntax, "MAX_VALUES", 100)
    with pytest.raises(InputError, match="more than 100 values"):
        plan("generators.kcnf.variables=range(1e9)")


def test_a_message_can_name_a_file_whose_name_is_not_utf8():
    with pytest.raises(InputError, match=r"caf\\udce9 is not a file"):
        plan("cluster=slurm", "cluster.tls_ca_file=caf\udce9", "cluster.tls_cert=caf\udce9")


@pytest.mark.parametrize("key", ["cluster.prologue", "generators.files.glob"])
def test_the_quoting_that_a_message_suggests_works(key):
    with pytest.raises(InputError) as refusal:
        compose(["cluster=slurm", f"{key}=[A=1,~/b#2]"])
    (suggestion,) = shlex.split(str(refusal.value).rpartition(" as in ")[2])
    with warnings.catch_warnings(action="ignore"):
        assert value_at(compose(["cluster=slurm", suggestion]), key) == ["A=1", "~/b#2"]


def test_zipped_options_and_lists_of_seeds_give_the_ids_of_their_single_values():
    grids = "generator=played", "generators.played.density=0.1,0.2"
    zipped = ids(*grids, "generators.played={rows:[5,7],cols:range(6,9,2),zip:[rows,cols]}")
    assert zipped == ids(*grids, "generators.played={rows:5,cols:6}") | ids(*grids, "generators.played={rows:7,cols:8}")
    assert ids("seed=1,2", "samples=2") == ids("seed=1", "samples=2") | ids("seed=2", "samples=2")
    with pytest.raises(InputError, match="named after seed"):
        plan("experiment=nightly", "seed=1,2")


def test_ids_are_those_of_the_first_release_while_newer_options_are_unset():
    released = {"d17d7590d8a5d96c4c81", "dcb5ea5cd36c3f4ef4fa", "d40318caa76b8756aaaf", "d27f64bf42fdfb8e13a4"}
    assert ids("generator=tree,played", "backend=cadical,highs") == released
    assert ids("outputs=asserted,planted", "backends.cadical.seed=[null,1]") > ids()


def test_options_of_what_is_not_selected_get_a_warning(user_file):
    def warned(*overrides, folder=None):
        with warnings.catch_warnings(record=True, action="always") as caught:
            compose(overrides, folder)
        return [re.search(r"under (\S+) have no effect", str(one.message))[1] for one in caught]

    assert warned("generators.adder.bits=3", "backends.highs.seed=1", "generators.tree.literals=3") == [
        "backends.highs",
        "generators.adder",
    ]
    assert (
        warned("generator=tree")
        == warned("experiment=hyperbolic", "generator=square", "generators.hyperbolic.tiles=9")
        == []
    )
    folder = user_file(
        "experiment/mine.yaml", "generator: [tree, dag]\ngenerators: {dag: {gates: 3}, adder: {bits: 2}}"
    )
    assert warned("experiment=mine", "generator=tree", folder=folder) == ["generators.adder"]


def test_the_users_files_replace_the_packaged_ones(user_file):
    user_file("experiment/scaling.yaml", "# @package _global_\ngenerator: tree\nseed: range(2)\nbudget_s: 4:00:00\n")
    user_file("backends/cadical.yaml", "cadical: {encoding: totalizer}")
    folder = user_file(
        "cluster/slurm.yaml",
        "account: 0123\npartition: a,b\nwalltime_minutes: 1:30:00\nprologue:\n  - cd ${SLURM_TMPDIR%/}\n",
    )
    settings = settings_of(compose(["experiment=scaling", "cluster=slurm", "cluster.jobs=7"], folder))
    assert [one.name for one in settings.generators] == ["tree"] and settings.stop_after is None
    assert (settings.seeds, settings.budget_s, settings.backends[0].options) == (
        [0, 1],
        14400,
        {"encoding": "totalizer"},
    )
    slurm = settings.cluster
    assert (slurm.account, slurm.partition, slurm.walltime_minutes, slurm.jobs) == ("0123", "a,b", 90, 7)
    assert slurm.prologue == ["cd ${SLURM_TMPDIR%/}"]


def test_a_users_file_can_add_an_entry(user_file):
    folder = user_file("backends/mine.yaml", "mine: {use: kissat, seed: 3}")
    (choice,) = settings_of(compose(["backend=mine"], folder)).backends
    assert (choice.name, choice.options) == ("kissat", {"encoding": "direct", "seed": 3})


def test_a_file_is_read_again_after_an_edit_and_no_config_leaks_into_the_next(user_file):
    plain = compose([])
    for samples in (2, 3):
        folder = user_file("experiment/mine.yaml", f"samples: {samples}\ngenerators: {{kcnf: {{k: 2}}}}")
        assert compose(["experiment=mine", "generators.kcnf.ratio=1"], folder)["samples"] == samples
    assert compose([]) == plain


def test_a_file_has_times_as_slurm_reads_them(user_file):
    user_file("cluster/slurm.yaml", "walltime_minutes: 30:00\npoll_s: 1:30.5\njobs: 07")
    folder = user_file("experiment/mine.yaml", "budget_s: 1-12")
    settings = settings_of(compose(["experiment=mine", "cluster=slurm"], folder))
    assert (settings.cluster.walltime_minutes, settings.cluster.poll_s, settings.cluster.jobs) == (30, 90.5, 7)
    assert settings.budget_s == 36 * 3600


@pytest.mark.parametrize(
    "line", ["samples: 1:30", "samples: 1_0:30", "seed: 010", "budget_s: 1:00:00:00", "budget_s: 0100", "seed: +1:30.0"]
)
def test_no_number_in_a_file_is_read_in_base_60_or_base_8(user_file, line):
    key, value = line.split(": ")
    with pytest.raises(InputError, match=f"{key} must be a .*number, not '{re.escape(value)}'"):
        settings_of(compose(["experiment=mine"], user_file("experiment/mine.yaml", line)))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("seed=1,2,3 backends.command.argv=[sh,--seed=${seed},{cnf}]", r"backends.command.argv: \${seed} is a list"),
        ("seed=range(3) backends.command.argv=[[sh,-s,${seed},{cnf}]]", r"argv: \${seed} is a list or a range"),
        ("seed=[1] backends.command.argv=[sh,'-s${oc.select:seed}',{cnf}]", r"argv: \${seed} is a list"),
        ("seed=1,2 backends.command.name=${seed} backends.command.argv=[sh,-s${backends.command.name}]", "{seed}"),
        ("layout=paper,kaye backends.command.depends_on=['bin/${layout}']", r"depends_on: \${layout} is a list"),
        ("seed=1,2 generator=files generators.files.glob=${seed}/*.cnf", r"glob: \${seed} is a list"),
        ("presolve=true,false output=out/${presolve}", "output is named after presolve"),
        ("seed=range(2) name=s${seed}", "name is named after seed"),
    ],
)
def test_a_swept_key_cannot_go_into_text(overrides, message):
    with pytest.raises(InputError, match=message):
        compose(["experiment=blank", "backend=command", *overrides.split()])


def test_a_swept_key_can_be_copied_whole_and_text_can_take_a_single_value(user_file):
    study = """
    seed: [4, 5]
    backend: [cadical, first, copy]
    backends:
      cadical: {seed: "${seed}"}
      first: {use: command, argv: [sh, "--seed=${seed.0}", "--samples=${samples}", "{cnf}"]}
      copy: {use: command, argv: "${backends.first.argv}"}
      unused: {use: command, argv: [sh, "--seed=${seed}", "{cnf}"]}
    """
    with pytest.warns(match="unused is not selected"):
        backends = compose(["experiment=mine"], user_file("experiment/mine.yaml", study))["backends"]
    assert backends["cadical"]["seed"] == [4, 5]
    assert backends["first"]["argv"] == backends["copy"]["argv"] == ["sh", "--seed=4", "--samples=1", "{cnf}"]


def test_a_users_file_can_extend_a_packaged_one_and_ignored_files_get_a_warning(user_file):
    defaults = "defaults: [scaling, _self_, {override /hydra/job_logging: disabled}]"
    user_file("experiment/longer.yaml", f"{defaults}\nlimits: {{timeout_s: 1e3}}\nhydra: {{mode: MULTIRUN}}")
    user_file("config.yaml", "unrelated: true")
    folder = user_file("cluster/big.yml", "kind: slurm")
    with pytest.warns(UserWarning, match="is not read|has no effect") as caught:
        config = compose(["experiment=longer"], folder)
    assert (config["name"], config["samples"], config["limits"]["timeout_s"], len(caught)) == ("longer", 5, 1000, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("samples: 2\nsamples: 3\n", r"mine.yaml, line 2: samples is given twice"),
        ("samples: 2\n\tseed: 3\n", r"mine.yaml, line 2"),
        ("# @package\nsamples: 2", "mine.yaml: "),
        ("- samples\n", "must hold keys"),
        ("generators: {kcnf: {variables: range(10,50,10)}}", "put it in quotes"),
        ("seed: [1, range(10,50,10)]", "put it in quotes"),
        ("defaults: [mine]\n", "lists itself"),
        ("a: &a [*a]\n", "contains itself"),
        ("name: ${oops", "mine.yaml"),
    ],
)
def test_a_bad_file_is_named(user_file, text, message):
    with pytest.raises(InputError, match=message):
        compose(["experiment=mine"], user_file("experiment/mine.yaml", text))


def test_a_mapping_of_overrides_gives_the_same_config_as_strings():
    strings = ["experiment=blank", "generators.kcnf.variables=4,6", "seed=0,1", "output=a,b", "limits.timeout_s=2"]
    values = {"generators.kcnf.variables": np.array([4, 6]), "seed": range(2), "limits": {"timeout_s": 2}}
    assert compose({"experiment": "blank", "output": Path("a,b"), **values}) == compose(strings)
    with pytest.raises(InputError, match="did you mean 'samples'"):
        settings_of(compose({"sampels": 3}))


def test_hydras_flags_for_showing_a_config_and_for_multirun_work(sweeplab):
    shown = sweeplab.in_process("run", "-m", "+experiment=blank", "backend=cadical,highs", "--cfg", "job", "--resolve")
    assert yaml.safe_load(shown.out)["backend"] == ["cadical", "highs"]
    arguments = sweeplab.run_arguments("generator=scattered", "seed=1,2", "samples=1,2", output="n${samples}")
    assert sweeplab.in_process(*arguments, "--multirun").out.count("PASS") == 2
    assert "4 of 4 trials" in sweeplab.in_process("status", "n2").out


def test_an_experiment_may_override_a_section_and_an_unknown_group_is_refused(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/one.yaml").write_text("defaults:\n  - override /generators: [kcnf]\ngenerator: kcnf\n")
    (tmp_path / "experiment/two.yaml").write_text("defaults:\n  - override /nothing: kcnf\n")
    options = compose(["experiment=one"], tmp_path)["generators"]["kcnf"]
    assert options == compose(["experiment=blank"])["generators"]["kcnf"]
    with pytest.raises(InputError, match="nothing"):
        compose(["experiment=two"], tmp_path)


@pytest.mark.parametrize(
    ("override", "advice"),
    [
        ("cluster.jobs=4", "cluster.jobs needs cluster=slurm"),
        ("proof=true", "did you mean prove=true"),
        ("planted=true", "generators.kcnf.planted or outputs=planted"),
        ("experiment=growth", "--config-dir DIR adds the files in DIR/experiment/"),
        ("study/growth.yaml", "there is no file study/growth.yaml"),
        ("samples=[5,", "remove the space"),
        ("+backends.own={argv:[x]}", "needs `use: NAME`"),
    ],
)
def test_a_likely_slip_is_told_its_remedy(sweeplab, override, advice):
    assert advice in sweeplab.in_process("run", override, "--dry-run", status=2).err
