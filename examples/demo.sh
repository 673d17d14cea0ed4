#!/bin/sh
# The whole chain on synthetic traffic: learn from a labelled Monday, then audit Tuesday.
# Usage: sh examples/demo.sh DIRECTORY
set -eu

examples=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
cd "$1"

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

python "$examples/iot_site.py" monday.pcap monday.labels.csv --seed 1
python "$examples/iot_site.py" tuesday.pcap tuesday.labels.csv --seed 2

show idsctl prepare monday.pcap --labels monday.labels.csv
show idsctl select monday.flows.parquet
show idsctl partition --simulate --controllers 3
show idsctl train monday.flows.parquet --model pcnn --epochs 4 --features monday.features.parquet \
    --partition subnets.parquet -o site.joblib --quiet
show idsctl detect tuesday.pcap -m site.joblib
show idsctl vote tuesday.detections.parquet
show idsctl report tuesday.verdicts.parquet
show idsctl report tuesday.verdicts.parquet -o report.html

echo
echo "The traffic is synthetic, so this says nothing of accuracy."
echo "Open $PWD/report.html in a browser."
