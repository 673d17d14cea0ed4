"""A model's reasons in plain words."""

import csv
import io

import pytest
from support.cli import idsctl, reported
from support.votes import cast

from idsctl.flows.columns import COLUMNS, Role
from idsctl.flows.origin import Profile
from idsctl.incidents.explanations import PHRASES, explain

STORED = "service_flows_15m 14259 (usual 2)"
PLAIN = "14,259 connections to this service in 15 minutes; 2 is usual"


def test_every_feature_has_a_phrase_of_its_own():
    features = [it.name for it in COLUMNS.values() if it.role in (Role.NUMERIC, Role.CATEGORICAL)]
    assert sorted(PHRASES) == sorted(features)
    for value, usual in [("1", "2"), ("missing", "0"), ("-1e+30", "missing")]:
        sentences = {explain(f"{it} {value} (usual {usual})", Profile.STANDARD) for it in features}
        assert len(sentences) == len(features)
        assert not {*"".join(sentences)} & {*"_{}()"}


@pytest.mark.parametrize(
    ("stored", "plain"),
    [
        (STORED, PLAIN),
        ("fwd_packets 1 (usual 1200)", "1 packet from the source; 1,200 is usual"),
        ("dst_port 8080 (usual 1883)", "Destination port 8080; 1883 is usual"),
        ("protocol 17 (usual 6)", "Protocol UDP; TCP is usual"),
        ("first_flags 18 (usual 0)", "TCP flags of the first packet: SYN+ACK; none is usual"),
        (
            "service_gap 0.00197 (usual 29.9)",
            "1.97 ms since the last connection to this service; 29.9 s is usual",
        ),
        (
            "service_gap 900 (usual 30)",
            "At least 15 minutes since the last connection to this service; 30 s is usual",
        ),
        (
            "src_unanswered_1m 0.267 (usual 0)",
            "26.7% of this source's connections unanswered in 1 minute; 0% is usual",
        ),
        ("total_bytes missing (usual 60)", "An unknown number of bytes in all; 60 is usual"),
        ("src_bytes 1032 (usual 45)", "src_bytes is 1,032; 45 is usual"),
        ("Flow IAT Max 5 (usual missing)", "Flow IAT Max is 5; it is usually missing"),
        ("flag S0 (usual SF); n 1 (usual 2)", "flag is S0; SF is usual. n is 1; 2 is usual"),
        ("user agent a b (usual c)", "user agent a b; c is usual"),
        ("protocol tcp (usual udp)", "protocol is tcp; udp is usual"),
        ("protocol 1e+999 (usual nan)", "protocol is 1e+999; nan is usual"),
        ("any (other) text", "any (other) text"),
    ],
)
def test_reasons_read_as_sentences(stored, plain):
    assert explain(stored, Profile.STANDARD) == plain


def test_a_column_of_the_users_own_table_is_given_no_unit():
    assert explain("duration 1032 (usual 45)", None) == "duration is 1,032; 45 is usual"
    assert explain(STORED, None) == PLAIN


def test_reports_give_the_plain_words_and_keep_the_stored_form():
    file = cast("a", [{"reasons": STORED}])
    for format in ("text", "html"):
        shown = idsctl("report", file, "--format", format).stdout
        assert PLAIN in shown
        assert STORED not in shown
    (row,) = csv.DictReader(io.StringIO(idsctl("report", file, "--format", "csv").stdout))
    for incident in (row, *reported(file)["incidents"]):
        assert (incident["reasons"], incident["explanation"]) == (STORED, PLAIN)
