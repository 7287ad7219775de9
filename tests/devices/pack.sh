#!/usr/bin/env bash
# Packs BUILD/psctl-gpu.tar.gz, which has all that run.sh needs. Use it through
# `./setup.sh gpu-archive`, which builds first.
# usage: tests/devices/pack.sh BUILD
set -euo pipefail
shopt -s inherit_errexit
build=$(realpath "${1:?give the build directory}")
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/psctl-gpu/{jobs,libraries,lib/psctl/modules,simulator}
cd "$work/psctl-gpu"

cp "$here/run.sh" "$build/psctl" "$build"/tests/{psctl_devices,clicklog} .
cp "$here/attention.toml" "$here"/../bench/{ctr-dnn,two-phase}.toml jobs
cp -r "$build"/lib/psctl/{accessors,optimizers} lib/psctl
cp "$build/lib/psctl/modules/cuda.so" lib/psctl/modules
[[ ! -e $build/lib/psctl/modules/mpi.so ]] || cp "$build/lib/psctl/modules/mpi.so" lib/psctl/modules
cp "$build/tests/psctl_devices_simulated" simulator/psctl_devices
cp "$build/tests/plugins/simulated_cuda.so" simulator/cuda.so

# The C and C++ runtimes stay the machine's own, because its cuBLAS and NCCL were built for them.
ldd psctl | awk '$2 == "=>" && $1 !~ /^lib(c|m|stdc\+\+|gcc_s)\.so/ { print $3 }' |
  xargs cp --target-directory libraries

archive=$build/psctl-gpu.tar.gz
tar --create --gzip --owner 0 --group 0 --file "$archive" --directory "$work" psctl-gpu
bytes=$(stat --format %s "$archive")
echo "$archive has $((bytes / 1000000)) MB; unpack it beside a GPU, and run psctl-gpu/run.sh"
((bytes < 60000000)) || { echo "pack.sh: that is more than 60 MB" >&2 && false; }
