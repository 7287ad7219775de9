#!/bin/sh
# Lays the bundled sample out in a directory as two days of logs, with a split every six hours.
set -eu
sample=$(dirname "$0")/../../data/sample-train.csv.gz
first=2
for split in 20260101/0000 20260101/0600 20260101/1200 20260101/1800 \
  20260102/0000 20260102/0600 20260102/1200 20260102/1800; do
  mkdir -p "$1/$split"
  gzip -dc "$sample" | sed -n "1p; $first,+2499p" >"$1/$split/part-0.csv"
  touch "$1/$split/_SUCCESS"
  first=$((first + 2500))
done
