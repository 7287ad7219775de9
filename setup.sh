#!/usr/bin/env bash
# Installs what is missing on Debian 12 or 13, builds, and then does one thing. See usage below.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")"

usage() {
  cat >&2 <<'END'
usage: ./setup.sh COMMAND

  build     build build/psctl
  demo      build, and run the README's quick start on the bundled sample
  package   build a Debian package in build/
  wheel     build a Python wheel in build/
  test      build everything and run the tests
  quick     build everything and run the tests that take under a minute together
  python    build the wheel, and test it in a new virtual environment
  lint      check formatting and lint
  chaos     as root: kill, stop and cut off processes of a cluster, 75 times or as many as follow
  slurm     as root: requeue, preempt and kill jobs of the Slurm script under a real Slurm
  sanitize  run the tests under AddressSanitizer and UBSan, then under ThreadSanitizer
  fuzz      run each parser under libFuzzer, for 60 seconds or as many as follow
  gpu-archive  pack the device tests and some training jobs, to run on a machine with a GPU
  peers     check the models and the client against PyTorch, and reports against TensorBoard and scikit-learn
  clients   check scores through ONNX Runtime, and Triton's client; and KServe's if `kserve` follows
  paddle    check imported tables, accessors, cvm and data_norm against PaddlePaddle
  scores    train each model type on the data sets in the folder that follows, beside LightGBM
  bench     compare speed and accuracy with PyTorch, PaddlePaddle and Vowpal Wabbit; see its --help
  bench-serving  compare a prediction server with ONNX Runtime, and time its updates
  bench-tables   measure deltas, saves, tables on disk and mapped models; see its --help
END
  exit 2
}

BUILD_PACKAGES=(g++ cmake ninja-build ccache pkg-config protobuf-compiler libprotobuf-dev libuv1-dev
  libcli11-dev libtomlplusplus-dev libdnnl-dev libfmt-dev libxxhash-dev zlib1g-dev
  libzstd-dev libfast-float-dev nlohmann-json3-dev libsodium-dev libmicrohttpd-dev libopenmpi-dev
  libsimdjson-dev libonnx-dev libgnutls28-dev libjs-chart.js lowdown python3-venv
  make) # The last is for users' plugins.
PYARROW=27.0.0
DEB_PACKAGES=(dpkg-dev file)
TEST_PACKAGES=(libgtest-dev libgmock-dev)
LINT_PACKAGES=(clang-format clang-tidy librocksdb-dev) # The last is for a benchmark.

install() {
  if ! command -v dpkg-query >/dev/null; then
    echo "setup.sh: this is not Debian; install the equivalents of: $*" >&2
    return
  fi
  local missing=() as_root=() package
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  if ((EUID != 0)) && [[ ${PSCTL_SUDO:-} == no ]]; then
    echo "setup.sh: packages are missing; run this, and then try again:" >&2
    echo "  sudo apt-get install ${missing[*]}" >&2
    exit 1
  fi
  echo "installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Debian 12 has no Apache Arrow, but Arrow's own wheel has its C++ libraries and headers. With
# PSCTL_ARROW=system, CMake looks for an installed one instead.
fetch_pyarrow() {
  [[ ${PSCTL_ARROW:-} != system ]] || return 0
  python_tools build/pyarrow --only-binary :all: "pyarrow==$PYARROW" >&2
  build/pyarrow/bin/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))'
}

# The tests of S3 need a real server. Debian has no small one, and conda-forge has.
fetch_minio() {
  [[ ! -x build/minio/bin/minio ]] || return 0
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$PWD/build/minio" --channel conda-forge minio-server
  else
    echo "setup.sh: micromamba is missing, so MinIO is too, and the tests of S3 will not run" >&2
  fi
}

# build DIRECTORY TARGET [CMAKE ARGUMENT]...
build() {
  install "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
  local pyarrow
  pyarrow=$(fetch_pyarrow)
  cmake -G Ninja -B "$1" -DPSCTL_WERROR="${PSCTL_WERROR:-OFF}" -DPSCTL_CUDA="${PSCTL_CUDA:-AUTO}" \
    -DPSCTL_MPI="${PSCTL_MPI:-ON}" -DPSCTL_PYARROW="$pyarrow" --log-level=WARNING "${@:3}"
  # With a base directory, ccache also serves other checkouts.
  CCACHE_BASEDIR=$PWD cmake --build "$1" --target "$2" --parallel "$(nproc)"
}

prepare_tests() {
  install "${DEB_PACKAGES[@]}" binutils man-db openmpi-bin iproute2 procps curl openssl \
    python3-numpy python3-xxhash chromium chromium-driver python3-selenium fonts-dejavu-core
  fetch_minio
  build "$1" all "${@:2}"
}

run_tests() {
  prepare_tests "$@"
  # Many tests wait for deadlines, so one more than there are cores keeps the cores busy.
  ctest --test-dir "$1" --parallel "$(($(nproc) + 1))" --output-on-failure --no-tests=error
}

# python_tools DIRECTORY PACKAGE...
python_tools() {
  [[ -x $1/bin/pip ]] || /usr/bin/python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

make_wheel() {
  build build psctl
  python_tools build/wheel-tools auditwheel==6.8.2 patchelf==0.19.3.0 wheel==0.48.0
  build/wheel-tools/bin/python -B engine/python/wheel/make_wheel.py build
}

prepare_peers() {
  install openmpi-bin
  build build all
  python_tools build/peers torch numpy pandas pyarrow scikit-learn tensorboard "$@"
}

prepare_paddle() {
  install iproute2
  build build all
  python_tools build/paddle paddlepaddle==2.6.2 protobuf==4.25.8 'numpy<2' setuptools
}

prepare_clients() {
  build build all
  python_tools build/clients onnxruntime==1.32.0 xxhash "$@"
}

case ${1:-} in
  build)
    build build psctl
    ;;
  demo)
    build build psctl
    mkdir -p runs
    rm -f runs/demo-job.toml
    build/psctl init data/sample-train.csv.gz --label clicked --to runs/demo-job.toml
    build/psctl train runs/demo-job.toml --restart
    build/psctl eval runs/demo-job data/sample-test.csv.gz
    build/psctl train configs/two-phase.toml --output runs/demo --restart
    build/psctl export-model runs/demo --to runs/demo/exports/model
    build/psctl predict runs/demo/exports/model data/sample-new.csv
    ;;
  package)
    install "${DEB_PACKAGES[@]}"
    build build psctl
    cpack --config build/CPackConfig.cmake -B build
    ;;
  wheel)
    make_wheel
    ;;
  python)
    install openmpi-bin
    make_wheel
    rm -rf build/python-tests
    python_tools build/python-tests --no-compile build/psctl-*.whl pandas==3.1.2 polars==2.2.0 \
      "pyarrow==$PYARROW" optuna==5.1.0 pytest==9.2.0
    build/python-tests/bin/pytest -q tests/python "${@:2}"
    ;;
  test)
    run_tests build
    ;;
  quick)
    prepare_tests build
    ctest --test-dir build --parallel "$(nproc)" --output-on-failure --label-exclude slow
    ;;
  lint)
    install "${LINT_PACKAGES[@]}"
    build build all
    python_tools build/lint-tools ruff==0.14.0 mypy==1.18.2
    build/lint-tools/bin/python tests/lint.py build
    ;;
  chaos)
    install iproute2
    build build all
    PSCTL_CHAOS_TRIALS=${2:-75} build/tests/psctl_tests --gtest_filter='Chaos.*'
    ;;
  slurm)
    install slurmctld slurmd slurm-client munge iproute2 procps
    build build psctl
    /usr/bin/python3 -B tests/crosscheck/slurm.py build "${@:2}"
    ;;
  sanitize)
    # Up to GCC 13, the interceptor may misread thread-local blocks, and crash the leak check.
    ASAN_OPTIONS=intercept_tls_get_addr=0 \
      LSAN_OPTIONS=suppressions=$PWD/tests/lsan.supp:print_suppressions=0 \
      run_tests build-asan -DPSCTL_SANITIZE=address,undefined
    TSAN_OPTIONS=suppressions=$PWD/tests/tsan.supp run_tests build-tsan -DPSCTL_SANITIZE=thread
    ;;
  fuzz)
    install clang libclang-rt-dev zstd
    CC=clang CXX=clang++ build build-fuzz fuzzers -DPSCTL_SANITIZE=fuzzer-no-link,address,undefined
    tests/fuzz/run.sh build-fuzz "${@:2}"
    ;;
  gpu-archive)
    PSCTL_CUDA=ON build build gpu_archive
    ;;
  peers)
    prepare_peers
    build/peers/bin/python tests/crosscheck/models.py build
    build/peers/bin/python -B tests/crosscheck/blocks.py build
    build/peers/bin/python -B tests/crosscheck/heads.py build
    build/peers/bin/python tests/crosscheck/tools.py build
    build/peers/bin/python tests/crosscheck/client.py build
    ;;
  clients)
    prepare_clients onnx==1.24.0 'tritonclient[http]==2.75.0' "${@:2}"
    build/clients/bin/python -B tests/crosscheck/ops.py build
    build/clients/bin/python -B tests/crosscheck/clients.py build
    ;;
  paddle)
    prepare_paddle
    build/paddle/bin/python -B tests/crosscheck/paddle_tables.py build/paddle-tables
    PSCTL_PADDLE_TABLES=$PWD/build/paddle-tables build/tests/psctl_tests --gtest_filter='Paddle.*'
    build/paddle/bin/python -B tests/crosscheck/paddle_operators.py build
    build/paddle/bin/python -B tests/crosscheck/paddle_accessors.py build
    ;;
  scores)
    prepare_peers lightgbm
    OMP_NUM_THREADS=1 build/peers/bin/python -B tests/bench/scores.py "${@:2}"
    ;;
  bench)
    install time python3-dev # torch.compile needs Python's headers.
    prepare_peers vowpalwabbit
    prepare_paddle
    build/peers/bin/python -B tests/bench/compare.py "${@:2}"
    ;;
  bench-serving)
    prepare_clients
    build/clients/bin/python -B tests/bench/serving.py build "${@:2}"
    ;;
  bench-tables)
    install time librocksdb-dev
    build build all
    /usr/bin/python3 -B tests/bench/large_tables.py "${@:2}"
    ;;
  *)
    usage
    ;;
esac
