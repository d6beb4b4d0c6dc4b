import io
import os
import time
import zipfile

import pytest

from perftasks.worker import bootstrap

DAY = 86400


@pytest.mark.parametrize("days_ahead", [0, 400])
def test_only_unused_code_goes_whatever_the_hosts_clock_says(tmp_path, monkeypatch, days_ahead):
    now, archive = time.time(), io.BytesIO()
    for name, days in [("unused", 61), ("used", 59)]:
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (now - days * DAY,) * 2)
    with zipfile.ZipFile(archive, "w") as code:
        code.writestr("one.py", "")
    monkeypatch.setattr(time, "time", lambda: now + days_ahead * DAY)
    bootstrap._unpack(archive.getvalue(), tmp_path / "new")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "used"]
