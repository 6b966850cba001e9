#!/bin/bash
# sbatch tools/train_net.sbatch --config-file COCO/mc_dropout_10_R_50_FPN.yaml OUTPUT_DIR /shared/run
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=6
#SBATCH --requeue
set -euo pipefail

MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export MASTER_ADDR MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))

# With --resume, a job that is requeued continues from its last checkpoint.
srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" cornercase train --resume "$@"
