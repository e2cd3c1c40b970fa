#!/bin/bash
# Measure strong scaling: repeat one stretch of a run on 1, 2, 4, ... of the job's ranks, and tabulate the cost.
#
#     sbatch --ntasks=256 slurm/scaling.sbatch SCENE DIR [SECONDS] [FEWEST_RANKS]
#
# All ranks first run the scene for SECONDS, by default 0.5, so that the bed flows. Each trial then runs as long again.
#SBATCH --job-name=hpcgran-scaling
#SBATCH --ntasks=32
#SBATCH --hint=nomultithread
#SBATCH --exclusive
#SBATCH --time=04:00:00
set -eu
scene=${1:?give a scene} folder=${2:?give a folder for the results} seconds=${3:-0.5} ranks=${4:-1}
launch=(srun --mpi="${SRUN_MPI:-pmi2}" --wait=60 --cpu-bind=cores --distribution=block)
read -r -d '' trial <<'END' || true
import sys, hpcgran
simulation = hpcgran.Simulation.replay(sys.argv[1], hpcgran.open_run(sys.argv[1]).summary["steps"] + 1)
simulation.run(steps=10)
before, start = simulation.summary["stepping_seconds"], simulation.time
simulation.run(float(sys.argv[2]))
cost, ranks = (simulation.summary["stepping_seconds"] - before) / (simulation.time - start), simulation.summary["ranks"]
if simulation.rank == 0:
    print(f"{ranks},{cost:.4g},{ranks * cost:.4g}")
END

"${launch[@]}" hpcgran run "$scene" -o "$folder" --set "run.duration=$seconds"
echo "ranks,wall seconds for each simulated second,rank seconds" | tee "$folder/scaling.csv"
while :; do
    ranks=$((ranks < SLURM_NTASKS ? ranks : SLURM_NTASKS))
    nodes=$(((ranks * SLURM_JOB_NUM_NODES + SLURM_NTASKS - 1) / SLURM_NTASKS))
    "${launch[@]}" --nodes="$nodes" --ntasks="$ranks" python -c "$trial" "$folder" "$seconds" > "$folder/trial"
    tee -a "$folder/scaling.csv" < "$folder/trial"
    rm "$folder/trial"
    [ "$ranks" -lt "$SLURM_NTASKS" ] || break
    ranks=$((2 * ranks))
done
