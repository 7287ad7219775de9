#!/bin/sh
# Runs the device tests, and then trains each job on the CPU and on a GPU. It exits with 1 if a test
# fails, a job fails, or a GPU's AUC is not the CPU's. It is a part of the archive that pack.sh
# makes, and needs only a shell, coreutils and awk.
# usage: ./run.sh [--simulator] [ROWS]
set -eu
archive=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# psctl finds its modules from its own place.
cp -r "$archive/psctl" "$archive/lib" .
devices=$archive/psctl_devices
rows=1000000
if [ "${1:-}" = --simulator ]; then
  shift
  cp "$archive/simulator/cuda.so" lib/psctl/modules
  devices=$archive/simulator/psctl_devices
  rows=8000
fi
rows=${1:-$rows}

# Without a GPU, the tests would only skip. The benchmark fails, and says why.
"$devices" --benchmark
failed=0
"$devices" --gtest_brief=1 || failed=1

"$archive/clicklog" "$rows" 1 >train.tsv
"$archive/clicklog" $((rows / 4)) 2 >test.tsv

# train JOB LAUNCHER SETTING...: prints the AUC, and the rows that all phases trained in a second.
train() {
  job=$1 launcher=$2
  shift 2
  for setting; do
    set -- "$@" --set "train.$setting"
    shift
  done
  rm -rf run
  # shellcheck disable=SC2086
  $launcher env "LD_LIBRARY_PATH=$archive/libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" \
    ./psctl train "$archive/jobs/$job.toml" --output run --set "data.train=$work/train.tsv" \
    --set "data.eval=$work/test.tsv" --set train.batch_size=2000 "$@" >log 2>&1 </dev/null ||
    { cat log >&2 && return 1; }
  awk '
    function field(name) {
      match($0, "\"" name "\": *")
      return substr($0, RSTART + RLENGTH) + 0
    }
    /"event": *"train"/ { examples += field("examples"); seconds += field("seconds") }
    /"event": *"eval"/ { auc = field("auc") }
    END { print auc, examples / seconds }' run/metrics.jsonl
}

format='%-10s %-20s %8s %8s %11s %11s %6s  %s\n'

# compare JOB TITLE LAUNCHER SETTING...
compare() {
  name=$1 title=$2 start=$3
  shift 3
  if cpu=$(train "$name" "$start" "$@") && gpu=$(train "$name" "$start" device=cuda "$@"); then
    echo "$cpu $gpu" | awk -v format="$format" -v name="$name" -v title="$title" '{
      agrees = $1 > 0 && $3 - $1 < 0.005 && $1 - $3 < 0.005
      printf format, name, title, sprintf("%.4f", $1), sprintf("%.4f", $3), int($2), int($4),
        sprintf("%.2f", $4 / $2), agrees ? "ok" : "FAILED"
      exit !agrees
    }' || failed=1
  else
    echo "$name, $title: FAILED"
    failed=1
  fi
}

# shellcheck disable=SC2059
printf "$format" job training 'CPU AUC' 'GPU AUC' 'CPU rows/s' 'GPU rows/s' ratio ''
for each in ctr-dnn two-phase attention; do
  compare $each 'a lone worker' '' mode=async workers=1
done
compare ctr-dnn 'two workers' '' mode=sync workers=2
compare two-phase 'a lone rank' '' mode=collective workers=1
if command -v mpirun >/dev/null && [ "$("$devices" --count-gpus)" -ge 2 ]; then
  mpirun='mpirun --allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader -np 2'
  compare attention 'two ranks' "$mpirun" mode=collective workers=1
else
  echo "two ranks are left out: they need two GPUs and Open MPI"
fi
exit $failed
