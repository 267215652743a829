"""The committed tables are what the programs say."""

import pytest

from kubegen.inventory.programs import table
from tests import tables
from tests.lab import lab


def test_there_is_a_table_for_each_version_that_the_lab_runs():
    assert {file.stem for file in table.FOLDER.iterdir()} == tables.BUILDS.keys()
    assert tables.LACKING.read_text() == tables.for_the_modules()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.long] * (build is tables.go.PREVIOUS_KUBERNETES))
        for name, build in tables.BUILDS.items()
    ],
)
def test_a_table_is_up_to_date_and_has_every_flag_that_the_program_shows(name):
    lab.require()
    assert (table.FOLDER / f"{name}.json").read_text() == tables.made(name), "run `python -m tests.tables`"
    for program in ["etcd"] if name.startswith("etcd") else table.of("kubelet", name[-4:]).table["programs"]:
        shown = tables.helped(tables.BUILDS[name].program(program)) - {"help", "version"}
        assert shown and shown <= table.of(program, name.partition("-")[2]).flags.keys()
