#!/bin/bash
# Score an interface's traffic as it passes, and print alerts for a SIEM that reads Suricata's EVE.
# Usage: bash examples/live.sh INTERFACE MODEL >> alerts.json
set -euo pipefail

# Without -U tcpdump holds packets back. Headers are all that idsctl reads, so -s 256 loses nothing.
tcpdump -i "$1" -s 256 -U -w - |
    idsctl detect - -m "$2" -o - --quiet |
    idsctl report - --format eve
