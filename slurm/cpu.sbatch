#!/bin/bash
# Run a scene with one rank for each core.
# Near the time limit the job writes a checkpoint and requeues itself, until the run is done.
#
#     sbatch slurm/cpu.sbatch SCENE DIR [OPTION...]
#
# If DIR already holds a run, that run is resumed. Give sbatch the options that your site needs, such as --account.
#SBATCH --job-name=hpcgran
#SBATCH --ntasks=32
#SBATCH --hint=nomultithread
#SBATCH --time=24:00:00
#SBATCH --signal=USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -u
scene=${1:?give a scene} folder=${2:?give a folder for the results}
shift 2
if [ -e "$folder/summary.json" ]; then command=(resume "$folder"); else command=(run "$scene" -o "$folder"); fi

ending=  # scancel and pre-emption send SIGTERM. The ranks checkpoint, and Slurm decides what follows.
trap 'ending=yes' TERM
# --wait ends the job if one rank dies. Open MPI needs SRUN_MPI=pmix.
srun --mpi="${SRUN_MPI:-pmi2}" --wait=60 --cpu-bind=cores \
    hpcgran "${command[@]}" --device cpu "$@"
status=$?
if [ "$status" = 75 ] && [ -z "$ending" ]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
