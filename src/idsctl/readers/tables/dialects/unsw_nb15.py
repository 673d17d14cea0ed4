"""UNSW-NB15: the training and testing sets, and the raw files, which have no header."""

from idsctl.readers.tables.dialect import Dialect, is_numeral
from idsctl.readers.tables.dialects.conversions import unchanged

_COLUMNS = """
    start src_ip src_port dst_ip dst_port duration fwd_packets bwd_packets fwd_bytes bwd_bytes
    proto service state rate sttl dttl sload dload sloss dloss sinpkt dinpkt sjit djit swin stcpb
    dtcpb dwin tcprtt synack ackdat smean dmean trans_depth response_body_len ct_srv_src
    ct_state_ttl ct_dst_ltm ct_src_dport_ltm ct_dst_sport_ltm ct_dst_src_ltm is_ftp_login
    ct_ftp_cmd ct_flw_http_mthd ct_src_ltm ct_srv_dst is_sm_ips_ports
""".split()
_RAW_HEADER = """
    srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss service sload
    dload spkts dpkts swin dwin stcpb dtcpb smeansz dmeansz trans_depth res_bdy_len sjit djit
    stime ltime sintpkt dintpkt tcprtt synack ackdat is_sm_ips_ports ct_state_ttl ct_flw_http_mthd
    is_ftp_login ct_ftp_cmd ct_srv_src ct_srv_dst ct_dst_ltm ct_src_ltm ct_src_dport_ltm
    ct_dst_sport_ltm ct_dst_src_ltm attack_cat label
""".split()


def _name_headerless(row: list[str]) -> list[str] | None:
    if len(row) not in (len(_RAW_HEADER) - 2, len(_RAW_HEADER)):
        return None
    cells = dict(zip(_RAW_HEADER, row, strict=False))
    fits = cells["srcip"].count(".") == 3 and is_numeral(cells["stime"])
    return list(cells) if fits and not is_numeral(cells["proto"]) else None


UNSW_NB15 = Dialect(
    "unsw-nb15",
    None,
    _COLUMNS,
    unchanged(*_COLUMNS),
    text={"src_ip", "dst_ip", "proto", "service", "state"},
    times={"start"},
    zone="UTC",
    name_headerless=_name_headerless,
    aliases={
        "stime": "start",
        "srcip": "src_ip",
        "sport": "src_port",
        "dstip": "dst_ip",
        "dsport": "dst_port",
        "dur": "duration",
        "spkts": "fwd_packets",
        "dpkts": "bwd_packets",
        "sbytes": "fwd_bytes",
        "dbytes": "bwd_bytes",
        "smeansz": "smean",
        "dmeansz": "dmean",
        "res_bdy_len": "response_body_len",
        "sintpkt": "sinpkt",
        "dintpkt": "dinpkt",
    },
)
