#!/bin/sh
# Three sensors with skewed clocks each score their own capture, and vote.
# The firewall rules are written to a file and not applied.
# Usage: sh examples/cooperate.sh DIRECTORY
set -eu

examples=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
cd "$1"

python "$examples/iot_site.py" monday.pcap monday.labels.csv --seed 1
python "$examples/sensors.py" . --seed 2

set -x
idsctl partition "$examples/site.csv"
idsctl train monday.pcap --labels monday.labels.csv --partition subnets.parquet -o site.joblib -q
for sensor in core edge plant; do
    idsctl detect $sensor.pcap -m site.joblib --controller $sensor
done
idsctl vote core.detections.parquet edge.detections.parquet plant.detections.parquet \
    --quorum 2 -o verdicts.parquet
idsctl report verdicts.parquet
idsctl report verdicts.parquet -o rules.nft
