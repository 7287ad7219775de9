#!/usr/bin/env bash
# Makes report.png again from the bundled sample. It needs a build, chromium, pngquant and the fonts
# of fonts-inter.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
PATH=$root/build:$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

psctl init "$root/data/sample-train.csv.gz" --label clicked --to job.toml
sed -i '/^validation/d; /^\[train\]/,$d' job.toml
train() {
  psctl train job.toml --set "data.eval=$root/data/sample-test.csv.gz" --set train.batch_size=32 \
    --set train.pass_rows=2000 --set train.eval_every_passes=1 --set checkpoint.every_passes=1 "$@"
}
train --output deepfm
train --output linear --set 'phases.train.model={type="lr"}' --set tables.ids.dim=0
psctl report deepfm linear --to report.html
chromium --headless --no-sandbox --hide-scrollbars --window-size=1200,906 \
  --screenshot=page.png report.html
pngquant --force --strip --output "$root/man/report.png" 64 page.png
