from distpairs.engine.record import RankRecord, Record


def test_the_timeline_shows_a_devices_pauses_and_not_those_of_the_mail(monkeypatch):
    record = Record([RankRecord(0, "host", "cpu", "cpu", 1)])
    for heard, waited in [(1, None), (2.25, 0), (3, 0), (4.5, 0.5)]:  # of ranges of one second
        monkeypatch.setattr(record, "now", lambda heard=heard: heard)
        record.add_range(0, 1, waited)
    assert [(span.start, span.stop) for span in record.timeline] == [(0, 3), (3.5, 4.5)]
