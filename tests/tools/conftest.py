import pytest

from tests.tools.team import Team


@pytest.fixture
def team(tmp_path):
    team = Team(tmp_path)
    team.site.write(team.inventory("first", "second")).render()
    return team
