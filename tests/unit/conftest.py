from datetime import datetime, timedelta

import pytest

from kubegen import project
from kubegen.project import job


@pytest.fixture
def travel(monkeypatch):
    """Moves kubegen's clock this many days from now."""

    def move(days):
        class Later(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(tz) + timedelta(days=days)

        for module in (job, project):
            monkeypatch.setattr(module, "datetime", Later)

    return move
