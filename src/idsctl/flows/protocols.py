"""IP protocol numbers, and the conventions for ports that every source of flows shares."""

ICMP, TCP, UDP, ICMPV6, SCTP = 1, 6, 17, 58, 132
WITH_PORTS = (TCP, UDP, SCTP)

_SPELLINGS = {
    0: "ip hopopt",
    ICMP: "icmp",
    2: "igmp",
    4: "ipip ipv4 ipencap ip-encap ip-in-ip ipnip",
    TCP: "tcp",
    8: "egp",
    9: "igp",
    UDP: "udp rtp rtcp udt",  # Argus names some of what UDP carries.
    33: "dccp",
    41: "ipv6",
    43: "ipv6-route",
    44: "ipv6-frag frag6",
    46: "rsvp",
    47: "gre",
    50: "esp",
    51: "ah",
    ICMPV6: "icmpv6 icmp6 ipv6-icmp",
    59: "ipv6-nonxt",
    88: "eigrp",
    89: "ospf ospfigp",
    103: "pim",
    112: "vrrp",
    115: "l2tp",
    SCTP: "sctp",
    136: "udplite",
}
NUMBERS = {name: number for number, names in _SPELLINGS.items() for name in names.split()}
NAMES = {number: names.split()[0] for number, names in _SPELLINGS.items()}

ICMP_PAIRS = ((8, 0), (10, 9), (13, 14), (15, 16), (17, 18))
"""Request and reply types of echo, router discovery, timestamp, information and address mask."""
ICMPV6_PAIRS = ((128, 129), (130, 131), (133, 134), (135, 136), (139, 140))
"""ICMPv6's: echo, listener query, router and neighbour discovery, and node information."""

ECHO_REQUESTS = {ICMP: 8, ICMPV6: 128}

FIRST_UNPRIVILEGED_PORT, FIRST_EPHEMERAL_PORT = 1024, 32768
"""Where a handshake was missed, the side below one of these is taken for the server."""
