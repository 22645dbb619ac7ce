from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason


def test_add_logs_each_input_once(caplog):
    skipped = SkippedInputs()
    for _ in range(2):
        skipped.add(SkipReason.UNREADABLE, "a.jpg", "a.jpg is truncated")
    assert [(record.levelname, record.message) for record in caplog.records] == [
        ("WARNING", "skipped: a.jpg is truncated")
    ]


def test_list_messages_summarizes_inputs_without_message():
    skipped = SkippedInputs()
    skipped.add(SkipReason.UNREADABLE, "a.jpg", "a.jpg is truncated")
    for name in "abcd":
        skipped.add(SkipReason.NOT_IMAGE, name)
    expected = ["a.jpg is truncated", "files that are not images: 4 (a, b, c, …)"]
    assert skipped.list_messages() == expected
