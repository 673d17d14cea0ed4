#!/bin/sh
# An offline audit without labels: learn from captures of ordinary days, and score the suspect ones.
# Usage: sh examples/audit.sh ORDINARY SUSPECT DIRECTORY
set -eu

# Exit code 4 says that some input was damaged, and that the rest was read.
damage_is_fine() { "$@" || [ $? = 4 ]; }

mkdir -p "$3"
damage_is_fine idsctl train --model baseline "$1" -o "$3/normal.joblib" --quiet
damage_is_fine idsctl detect "$2" -m "$3/normal.joblib" -o "$3/detections.parquet" --quiet
idsctl report "$3/detections.parquet" -o "$3/audit.html"
idsctl report "$3/detections.parquet" -o "$3/incidents.csv"
idsctl report "$3/detections.parquet" --fail-on-attack
