import pytest

pytest.register_assert_rewrite(
    "tests.lab.working",
    "tests.lab.cluster",
    "tests.lab.machine",
    "tests.lab.agent.harness",
    "tests.lab.members",
    "tests.lab.site",
    "tests.lab.workloads",
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A failure's report ends with each running node's journal, since the lab is gone when it is read."""
    from .lab import Lab

    report = yield
    if report.failed:
        for node in (node for lab in Lab.open for node in lab.nodes.values() if node.running):
            _, journal = node.execute("journalctl --boot --no-pager --lines=60 | cut -c -300")
            report.sections.append((f"journal of {node.name}", journal))
    return report
