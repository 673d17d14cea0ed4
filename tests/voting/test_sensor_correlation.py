"""Votes among sensors that each had their own capture."""

import random
from itertools import permutations
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support.cli import idsctl, reported, shell
from support.paths import ROOT
from support.votes import cast, reversed_row, verdicts_of

from idsctl.files import spill
from idsctl.flows.origin import Profile
from idsctl.voting import join

ENDPOINTS = ["src_ip", "src_port", "dst_ip", "dst_port", "protocol"]


def spans(script):
    """Rows from words such as `0-5` and `6-9!`: the seconds, and a mark for an alert."""
    times = ([*map(float, word.rstrip("!").split("-")), "!" in word] for word in script.split())
    return [
        {"start": start, "duration": end - start, "score": 0.9 if is_alert else 0.1}
        for start, end, is_alert in times
    ]


@pytest.mark.slow
def test_the_example_joins_every_flow_that_three_skewed_sensors_share():
    shell(f"sh {ROOT}/examples/cooperate.sh .")
    verdicts = pd.read_parquet("verdicts.parquet")
    seen = {
        name: pd.read_parquet(f"{name}.detections.parquet") for name in ("core", "edge", "plant")
    }
    assert len(verdicts) == len(seen["core"])
    assert verdicts.votes.sum() == sum(map(len, seen.values()))
    for name, own in seen.items():
        voted = verdicts[[name not in absent for absent in verdicts.absent]]
        assert voted[ENDPOINTS].value_counts().to_dict() == own[ENDPOINTS].value_counts().to_dict()
    assert "add element" in Path("rules.nft").read_text()
    files = (f"{name}.detections.parquet" for name in seen)
    assert len(verdicts_of(*files, "--skew", 0.1)) > 2 * len(verdicts)


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        pytest.param(["0-1!", "3-4!"], "2/2", id="at the skew"),
        pytest.param(["0-1!", "3.1-4!"], "1/1 1/1", id="beyond it"),
        pytest.param(["0-1! 50-51", "1-2! 51-52"], "2/2 0/2", id="ports used again"),
        pytest.param(["0-0! 1-1 2-2!", "1.5-1.5! 2.5-2.5 3.5-3.5!"], "2/2 0/2 2/2", id="at once"),
        pytest.param(["0-90!", "0-90", "0-40 40-90!"], "2/3", id="one splits it"),
        pytest.param(["0-40 41-90!", "0-40 41-90!", "0-90"], "0/3 2/3", id="one does not"),
        pytest.param(
            ["0-50! 50-99 99-150", "0-70! 70-150", "0-30! 30-150"], "3/3 0/3", id="all do"
        ),
        pytest.param(["0-1 9-10! 19-20", "0-1 9-10!", "0-20"], "0/3 2/3 0/2", id="one misses"),
        pytest.param(
            ["0-1 99-99! 200-200", "0-201! 201-201 202-202", "0-1 99-99! 200-200"],
            "1/3 3/3 0/3",
            id="one blurs them",
        ),
    ],
)
def test_flows_are_joined_by_their_times(scripts, expected):
    files = [cast(f"c{number}", spans(script)) for number, script in enumerate(scripts)]
    verdicts = verdicts_of(*files).sort_values("start")
    assert " ".join(f"{it.attack_votes}/{it.votes}" for it in verdicts.itertuples()) == expected


def test_direction_does_not_matter_and_the_fullest_view_stands_for_the_flow():
    late = reversed_row({"start": 0.5, "fwd_packets": 2})
    others = [{"dst_port": 23}, {"protocol": 17}, {"src_ip": None}, {"start": None}]
    verdicts = verdicts_of(cast("a", [late, *others]), cast("b", [{}, *others[2:]]))
    assert verdicts.votes.tolist() == [2] + [1] * 6
    assert verdicts.dst_port[0] == 22


def test_one_sensor_in_three_cannot_turn_a_flow_round():
    liar = cast("a", [reversed_row({"fwd_packets": 99, "score": 0})])
    (verdict,) = verdicts_of(liar, cast("b", [{}]), cast("c", [{}])).itertuples()
    assert (verdict.src_ip, verdict.dst_port, verdict.fwd_packets) == ("203.0.113.9", 22, 99)


def test_a_clock_that_is_too_far_off_is_named():
    files = [
        cast(name, [{"src_port": port, "start": ahead} for port in range(9)])
        for name, ahead in (("a", 0), ("b", 1), ("c", 3601))
    ]
    (warning,) = idsctl("vote", *files, "--json").json["warnings"]
    assert "clock of c seems 3,600.0 s ahead of that of b" in warning["message"]


def test_a_capture_and_three_sensors_logs_of_it_are_joined(data):
    capture = data / "captures/traffic/desktop_mixed_protocols.pcap"
    for number, source in enumerate([capture, *data.glob("logs/*desktop_mixed_protocols.csv")]):
        idsctl("train", source, "--model", "baseline", "--no-context", "-o", "model")
        idsctl("detect", source, "-m", "model", "--controller", number, "-o", f"d{number}")
    verdicts = verdicts_of(".")
    assert len(verdicts) == len(pd.read_parquet("d0"))
    assert (verdicts.votes == 4).all()


def test_a_legacy_meter_joins_in_although_it_numbers_no_icmp():
    ping = {"protocol": 1, "src_port": 8, "dst_port": 0}
    legacy = cast("b", [dict.fromkeys(ping, 0)], profile=Profile.CIC_LEGACY)
    assert verdicts_of(cast("a", [ping]), legacy).votes.tolist() == [2]


def random_sensors(seed):
    """Flows that reuse few ports, and each sensor's skewed view of them, split as it likes."""
    draw, flows = random.Random(seed), []
    for port in range(40):
        time = 0
        for _ in range(draw.randint(1, 6)):
            time += draw.uniform(5, 30)
            flows.append({"src_port": port, "start": time, "duration": draw.choice([0, 1, 60])})
            time += flows[-1]["duration"]

    def view(scores, splits=False):
        error, rows = draw.uniform(-0.9, 0.9), []
        for flow, score in zip(flows, scores, strict=True):
            pieces = draw.randint(1, 3) if splits else 1
            length = flow["duration"] / pieces
            for piece in range(pieces):
                row = flow | {"start": flow["start"] + error + piece * length, "duration": length}
                rows.append(draw.choice([dict, reversed_row])(row | {"score": score}))
        return draw.sample(rows, len(rows))

    return pd.DataFrame(flows), view, draw


@pytest.mark.parametrize("seed", range(4))
def test_neither_order_nor_a_lying_or_dead_third_changes_what_two_agree_on(seed, monkeypatch):
    flows, view, draw = random_sensors(seed)
    truth = [draw.choice([0.49, 0.51]) for _ in flows.index]
    a, b = cast("a", view(truth)), cast("b", view(truth))
    lies = [draw.choice([float(score < 0.5), 1e9, float("nan")]) for score in truth]
    liar, dead = cast("c", view(lies, splits=True)), cast("c", [], "dead.parquet")

    for third in ([liar], [dead], []):
        verdicts = verdicts_of(a, b, *third)
        verdicts["port"] = verdicts.src_port.where(verdicts.src_ip != "10.0.0.2", verdicts.dst_port)
        assert verdicts.sort_values(["port", "start"]).attack.tolist() == [it > 0.5 for it in truth]
        assert (verdicts.votes == 2 + (third == [liar])).all()

    def whole(*files):
        return verdicts_of(*files).assign(ballots=lambda table: table.ballots.map(str))

    first = whole(a, b, liar)
    monkeypatch.setattr(join, "BUCKET_ROWS", 64)
    monkeypatch.setattr(spill, "MEMORY_BYTES", 0)
    for files in draw.sample([*permutations([a, b, liar, a])], 2):
        assert_frame_equal(whole(*files, "--jobs", 2), first)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], [False, True, False, True]),
        (["--rule", "any"], [True, True, False, True]),
        (["--rule", "weighted"], [True, False, False, True]),
        (["--quorum", 2], [False, True, False, False]),
    ],
)
def test_the_rule_and_the_quorum_decide(options, expected):
    expert = cast("a", spans("0-1! 9-10 19-20 29-30!"), skill=0.999)
    novices = (cast(name, spans("0-1 9-10! 19-20"), skill=0.8) for name in "bc")
    verdicts = verdicts_of(expert, *novices, *options)
    assert verdicts.attack.tolist() == expected
    assert verdicts.decided.tolist() == [True, True, True, "--quorum" not in options]
    assert [[*each] for each in verdicts.absent] == [[], [], [], ["b", "c"]]
    said = [(each["controller"], each["predicted"]) for each in verdicts.ballots[0]]
    assert said == [("a", "guessing"), ("b", "benign"), ("c", "benign")]


def test_a_vote_without_any_quorum_fails():
    files = cast("a", spans("0-1!")), cast("b", spans("60-61!"))
    assert "clocks" in idsctl("vote", *files, "--quorum", 2, status=1).stderr


def test_a_member_whose_file_is_missing_or_broken_is_absent(toy):
    for name in ("c1", "c2"):
        idsctl(
            "detect", toy / "test.csv", "-m", toy / "model.joblib", "--controller", name, "-o", name
        )
    Path("c3").write_bytes(Path("c2").read_bytes()[:-100])
    Path("empty").touch()
    for third, status in (([], 0), (["c3"], 4), (["empty"], 4)):
        verdicts = verdicts_of("c1", "c2", *third, status=status)
        assert {tuple(each) for each in verdicts.absent} == {("c3",)}
    assert "c3 cast no vote at all" in idsctl("report", "verdicts.parquet").stdout


def test_two_sensors_under_one_name_are_refused_but_one_sensors_hours_add_up():
    hour = [{"src_port": port, "start": port} for port in range(50)]
    files = [cast("trees", hour, name) for name in ("here", "there")]
    assert "--controller" in idsctl("vote", *files, status=1).stderr
    cast("trees", [row | {"start": row["start"] + 3600} for row in hour], "there")
    assert verdicts_of(*files).votes.tolist() == [1] * 100


@pytest.mark.slow
def test_kinds_of_model_vote_together_from_streams(site):
    idsctl("train", site / "monday.pcap", "--labels", site / "monday.csv", "--model", "baseline")
    detect = f"idsctl detect {site}/tuesday.pcap -o - -q -m"
    shell(f"idsctl vote <({detect} {site}/model.joblib) <({detect} monday.baseline.joblib) -o v")
    verdicts = pd.read_parquet("v")
    assert {tuple(it["controller"] for it in each) for each in verdicts.ballots} == {
        ("baseline", "trees")
    }
    assert {*verdicts.predicted[verdicts.attack_votes == 2]} >= {"scan", "flood"}


def test_the_report_names_the_dissenter_and_what_a_sure_minority_saw():
    def scores(attacks, others):
        return [{"src_port": n, "score": attacks if n < 20 else others(n)} for n in range(300)]

    keen = cast("keen", scores(0.9, lambda n: {20: 1.0, 21: 0.99, 22: 0.6}.get(n, 0)))
    verdicts_of(keen, cast("fair", scores(0.9, lambda n: 0)), cast("blind", scores(0, lambda n: 0)))
    report, text = reported("verdicts.parquet"), idsctl("report", "verdicts.parquet").stdout
    records = {name: [*record.values()] for name, record in report["voters"].items()}
    assert records == {
        "blind": [300, 0, 0, 20, True],
        "fair": [300, 0, 0, 0, False],
        "keen": [300, 0, 3, 0, False],
    }
    (overruled,) = report["overruled"]
    assert [*overruled.values()] == ["keen", "guessing", "203.0.113.9", "10.0.0.2", 2]
    assert "blind keeps disagreeing" in text
    assert "confident minority saw attacks in 2 flows" in text
