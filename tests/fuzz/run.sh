#!/usr/bin/env bash
# run.sh BUILD [SECONDS]: fuzzes each parser for that long, starting from a small valid input.
set -euo pipefail
build=$1
seconds=${2:-60}
rows='label,weight,tag,1,2,3,features\n1,2,"a ""b""",0.5,7,30,x:2^y\n0,,,NA,-1,,z\n'

seed() {
  case $1 in
    auto | csv | init) printf "$rows"'1,,"c\\"",1e+05,9,2024-01-05T13:05:09.5+01:00,"[1. '"'a'"' np.int64(2)]"\n' ;;
    jsonl) echo '{"label":true,"weight":NaN,"tag":["a",null],"1":0.5,"2":7,"3":1.7e9,"features":"x:2^y"}' ;;
    parquet) build/pyarrow/bin/python -c 'import sys, pyarrow as a, pyarrow.parquet as p
columns = {"label": [True], "weight": [2.0], "tag": ["a"], "1": [0.5], "2": [7], "3": [30], "features": [["x"]]}
p.write_table(a.table(columns), sys.stdout.buffer, compression="none", store_schema=False)' ;;
    tsv) printf "$rows" | tr , '\t' ;;
    slot:id) echo -e 'r\tlabel:1 1:0.5 2:7 2:0 3:30 features:9' ;;
    id:slot) echo '1:label 0.5:1 7:2 30:3 9:features' ;;
    multislot) echo '1 1 1 2 1 t 1 0.5 2 7 0 1 30 1 9' ;;
    libsvm) echo '1 qid:3 1:0.5 2:1 3:30 # note' ;;
    libffm) echo '-1 1:5:0.5 2:7:1 3:9:30' ;;
    vw) echo "1 2 'tag |1 a:0.5 |2:2 7 |3 b:30 | c" ;;
    job) cat configs/two-phase.toml ;;
    frames) printf 'PSCT\1\0\0\0\2\0\0\0\3\0\0\0ab\0\0\0\0\0\0cde\0\0\0\0\0' ;;
    requests) printf '\2\0\x08\x01\4\1\x08\x02\x38\x01abcdefgh' ;;
    set) printf "heads=[{label='a'}, {label='b', given='a'}]" ;;
  esac
}

fuzz() {
  local corpus=$build/corpus/$1
  mkdir -p "$corpus"
  seed "$1" >"$corpus/seed"
  [[ $1 != job ]] || cp configs/custom-net.toml "$corpus/layers"
  if [[ $1 == auto ]]; then
    gzip -c "$corpus/seed" >"$corpus/gzip"
    zstd -qc "$corpus/seed" >"$corpus/zstd"
    iconv -t UTF-16 "$corpus/seed" >"$corpus/utf16"
  fi
  local fuzzer=fuzz_readers
  [[ $1 != frames && $1 != requests ]] || fuzzer=fuzz_wire
  PSCTL_FUZZ=$1 "$build/tests/$fuzzer" "$corpus" -max_total_time="$seconds" -timeout=20 \
    -artifact_prefix="$corpus-" 2>"$corpus.log" || { tail -n 40 "$corpus.log" && exit 1; }
  echo "$1: $(tail -n 1 "$corpus.log")"
}

for target in ${PSCTL_FUZZ:-auto csv tsv jsonl parquet init slot:id id:slot multislot libsvm libffm vw job set frames requests}; do
  fuzz "$target"
done
