#!/usr/bin/env bash
# Prints what one step of `psctl train` asks of a GPU, as the simulator counts it.
# usage: tests/devices/count_step.sh BUILD
set -euo pipefail
shopt -s inherit_errexit
build=$(realpath "${1:?give the build directory}")
jobs=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir -p lib/psctl/modules
cp "$build/psctl" .
ln -s "$build"/lib/psctl/{accessors,optimizers} lib/psctl
ln -s "$build/lib/psctl/modules/mpi.so" lib/psctl/modules
ln -s "$build/tests/plugins/simulated_cuda.so" lib/psctl/modules/cuda.so

# count JOB RANKS STEPS: prints each process's totals for one pass, in batches of 1,000 rows.
count() {
  local launcher=() mode=async
  if (($2 > 1)); then
    launcher=(mpirun --allow-run-as-root --oversubscribe --bind-to none --mca btl 'self,vader' -np "$2")
    mode=collective
  fi
  "$build/tests/clicklog" $((1000 * $2 * $3)) 1 >rows.tsv
  rm -rf run counts
  PSCTL_SIMULATOR_COUNTS=counts "${launcher[@]}" ./psctl train "$1" --output run \
    --set "data.train=$work/rows.tsv" --set train.device=cuda --set train.workers=1 \
    --set train.mode=$mode >log 2>&1 </dev/null || { cat log >&2 && false; }
  cat counts
}

echo "Means for one step and GPU, from the difference between passes of 16 steps and of 8"
format='%-15s %5s %9s %10s %8s %8s %6s %5s %5s\n'
# shellcheck disable=SC2059
printf "$format" job ranks 'bytes up' 'bytes down' launches products copies waits NCCL
for job in "$jobs/../bench/ctr-dnn.toml" "$jobs/attention.toml"; do
  for ranks in 1 2; do
    { count "$job" $ranks 16 && count "$job" $ranks 8; } |
      awk -v job="${job##*/}" -v ranks=$ranks -v format="$format" '
        { for (i = 1; i <= NF; ++i) sum[i] += (NR <= ranks ? $i : -$i) / (8 * ranks) }
        END {
          for (i = 1; i <= 7; ++i) sum[i] = sprintf("%.0f", sum[i])
          printf format, job, ranks, sum[1], sum[2], sum[3], sum[4], sum[5], sum[6], sum[7]
        }'
  done
done
