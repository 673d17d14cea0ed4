"""Subnets of a real site, from any of the three ways to describe one.

- `address_plan`: a site from its CIDR blocks (`partition`).
- `common`: checks of addresses, controllers and the gateway (`parse_addresses`, `choose_gateway`).
- `inventory`: a site from its nodes' positions and radio ranges (`partition`).
- `registry`: detecting the form of a site's description (`find_site_table`, `partition_table`).
- `traffic`: a site from who talks to whom (`partition`).
"""
