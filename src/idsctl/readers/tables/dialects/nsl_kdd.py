"""NSL-KDD: 41 features without a header, then perhaps the class, then perhaps a difficulty."""

from idsctl.readers.tables.dialect import Dialect, is_numeral
from idsctl.readers.tables.dialects.conversions import unchanged

_FEATURES = """
    duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot
    num_failed_logins logged_in num_compromised root_shell su_attempted num_root
    num_file_creations num_shells num_access_files num_outbound_cmds is_host_login is_guest_login
    count srv_count serror_rate srv_serror_rate rerror_rate srv_rerror_rate same_srv_rate
    diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate
    dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate
    dst_host_serror_rate dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate
""".split()
_TEXT = frozenset({"protocol_type", "service", "flag"})


def _name_headerless(row: list[str]) -> list[str] | None:
    extra = row[len(_FEATURES) :]
    if len(row) < len(_FEATURES) or len(extra) > 2 or any(map(is_numeral, row[1:4])):
        return None
    if not is_numeral(row[len(_FEATURES) - 1]):  # A feature is missing, and the class slid left.
        return None
    # Alone, a last column of small numbers is the difficulty, which runs up to 21.
    if len(extra) == 1 and is_numeral(extra[0]) and extra[0] not in ("0", "1"):
        return [*_FEATURES, "difficulty"]
    return [*_FEATURES, *["label", "difficulty"][: len(extra)]]


NSL_KDD = Dialect(
    "nsl-kdd", None, _FEATURES, unchanged(*_FEATURES), _TEXT, name_headerless=_name_headerless
)
