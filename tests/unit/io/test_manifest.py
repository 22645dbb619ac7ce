import pytest

from keras_stn.io.manifest import stage_outputs


@pytest.fixture
def user_report(tmp_path):
    (tmp_path / "report.html").write_text("user")


def publish_report(directory, content):
    with stage_outputs(directory) as staging_directory:
        (staging_directory / "report.html").write_text(content)


def test_stage_outputs_backs_up_only_user_files(tmp_path, user_report):
    publish_report(tmp_path, "first")
    publish_report(tmp_path, "second")
    assert [path.read_text() for path in sorted(tmp_path.glob("*.html"))] == ["user", "second"]


def test_stage_outputs_logs_backup_path(tmp_path, user_report, caplog):
    publish_report(tmp_path, "first")
    assert f"is kept as {tmp_path / 'report-old-1.html'}" in caplog.text
