#!/usr/bin/env bash
# Trains on four machines, each with a server, and a worker for each of its CPUs but two:
#
#   sbatch slurm.sbatch JOB.toml RUN
#
# The job, its data and RUN must be on a file system that all of them see. The job saves and is
# requeued when it is preempted, and shortly before the time limit. Slurm also requeues it when it
# loses a machine. It then resumes from its last checkpoint, and adds to the same log.
#SBATCH --job-name=psctl
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

if (($# != 2)); then
  echo "usage: sbatch slurm.sbatch JOB.toml RUN" >&2
  exit 2
fi
workers=$((SLURM_CPUS_PER_TASK > 2 ? SLURM_CPUS_PER_TASK - 2 : 1))

# srun hands it to every task. It is never written down.
PSCTL_SECRET=$(head -c 24 /dev/urandom | base64)
export PSCTL_SECRET

# A requeue leaves the tasks only KillWait, 30 seconds by default, so they save first. If that takes
# four of the five minutes that are left, the job is requeued anyway.
out_of_time=false
save_and_requeue() {
  out_of_time=true
  (sleep 240 && scontrol requeue "$SLURM_JOB_ID") &
  scancel --signal=TERM "$SLURM_JOB_ID"
}
trap save_and_requeue USR1

# Slurm sends SIGTERM to every process, and kills what is left of a step once its shell has ended.
# Both shells therefore outlive the signal, so that psctl can save.
ended_by_slurm=false
trap 'ended_by_slurm=true' TERM

# A task that is killed starts again where it was, and the others wait for it. bash runs a trap only
# between commands or during `wait`, so srun is in the background.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit bash -c '
  stopped=0
  trap stopped=1 TERM
  for try in 1 2 3 4 5; do
    psctl train "$1" --output "$2" --set train.workers="$3"
    status=$?
    ((status > 128 && !stopped)) || break
  done
  exit "$status"' task "$1" "$2" "$workers" &
step=$!
while kill -0 "$step" 2>/dev/null; do wait "$step" || true; done
status=0
wait "$step" || status=$?

# With a GraceTime, preemption signals only the tasks, and a script that then exits has failed.
is_preempted() {
  [[ $(scontrol show job "$SLURM_JOB_ID") == *" PreemptTime="[0-9]* ]]
}
if ((status != 0)) && ! $ended_by_slurm && { $out_of_time || is_preempted; }; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
