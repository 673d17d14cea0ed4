"""Recognising a capture by its magic number, without the cost of importing numba."""

SECTION_BLOCK = 0x0A0D0D0A
"""The type of pcapng's first block, the same in either byte order."""

PCAP_VARIANTS = {  # magic: nanoseconds in a tick, bytes in a record's header
    0xA1B2C3D4: (1000, 16),
    0xA1B23C4D: (1, 16),
    0xA1B2CD34: (1000, 24),
}


def is_capture(head: bytes) -> bool:
    """Whether a file that begins with these bytes is pcap or pcapng."""
    either_order = {int.from_bytes(head[:4], "big"), int.from_bytes(head[:4], "little")}
    return not either_order.isdisjoint({SECTION_BLOCK, *PCAP_VARIANTS})
