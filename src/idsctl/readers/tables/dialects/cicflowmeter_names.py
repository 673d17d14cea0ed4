"""CICFlowMeter's columns under the names of its 2018 build, and how other builds spell them."""

from itertools import product

SIDES = ("fwd", "bwd")
STATISTICS = ("min", "max", "mean", "std")

_SPELLINGS = {
    "src_ip": "source_ip",
    "src_port": "source_port",
    "dst_ip": "destination_ip",
    "dst_port": "destination_port",
    "tot_fwd_pkts": "total_fwd_packets total_fwd_packet",
    "tot_bwd_pkts": "total_backward_packets total_bwd_packets",
    "flow_pkts_s": "flow_packets_s",
    "pkt_len_mean": "packet_length_mean",
    "pkt_size_avg": "average_packet_size avg_packet_size",
    "subflow_fwd_pkts": "subflow_fwd_packets",
    "init_fwd_win_byts": "init_win_bytes_forward fwd_init_win_bytes init_fwd_win_bytes",
    "init_bwd_win_byts": "init_win_bytes_backward bwd_init_win_bytes init_bwd_win_bytes",
    "fwd_act_data_pkts": "act_data_pkt_fwd fwd_act_data_packets",
    "fwd_seg_size_min": "min_seg_size_forward",
    "cwr_flag_cnt": "cwe_flag_count",
}
ALIASES = {other: name for name, others in _SPELLINGS.items() for other in others.split()}
ALIASES |= {
    f"{flag}_flag_count": f"{flag}_flag_cnt" for flag in "fin syn rst psh ack urg ece cwr".split()
}
for _side in SIDES:
    ALIASES |= {
        f"total_length_of_{_side}_packets": f"totlen_{_side}_pkts",
        f"total_length_of_{_side}_packet": f"totlen_{_side}_pkts",
        f"{_side}_packets_length_total": f"totlen_{_side}_pkts",
        f"{_side}_iat_total": f"{_side}_iat_tot",
        f"{_side}_header_length": f"{_side}_header_len",
        **{f"{_side}_packet_length_{each}": f"{_side}_pkt_len_{each}" for each in STATISTICS},
    }

REQUIRED_COLUMNS = (
    *"flow_duration tot_fwd_pkts tot_bwd_pkts totlen_fwd_pkts totlen_bwd_pkts".split(),
    *map("_".join, product(["fwd_pkt_len", "bwd_pkt_len"], STATISTICS)),
    *map("_".join, product(["flow_iat", "fwd_iat", "bwd_iat"], STATISTICS)),
)
