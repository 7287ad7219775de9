#!/usr/bin/env bash
# Trains on four machines, each with a server and 14 workers:
#
#   sbatch slurm.sbatch JOB.toml RUN
#
# The job, its data and RUN must be on a file system that all of them see.
#SBATCH --job-name=psctl
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --requeue
set -euo pipefail

# srun hands it to every task. It is never written down.
PSCTL_SECRET=$(head -c 24 /dev/urandom | base64)
export PSCTL_SECRET

# A task that is killed starts again where it was, and the others wait for it. If a machine is lost,
# Slurm requeues the job, which resumes from its last checkpoint.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit bash -c '
  for try in 1 2 3 4 5; do
    psctl train "$1" --output "$2" --set train.workers=14
    status=$?
    ((status > 128)) || break
  done
  exit "$status"' task "$1" "$2"
