#!/usr/bin/env bash
#SBATCH --job-name=cumemlab
#SBATCH --ntasks-per-node=1
#SBATCH --time=30
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: sbatch --nodes=N --gpus-per-node=G --cpus-per-gpu=2 slurm-job.sh [--name-nodes] FOLDER [arguments of cumemlab run]

Runs cumemlab on every GPU of the job, into FOLDER/node<N>/gpu<G>, then checks and draws them together.
FOLDER must be shared by the nodes. --name-nodes names those folders by host. CUMEMLAB names the program.
To measure your own program on each GPU, end with: --name NAME -- COMMAND
A node measures one GPU at a time for every two CPUs that it has.
TEXT
}

# Slurm copies this file to the first node only, so the others are sent this function as text.
# shellcheck disable=SC2317,SC2329
measure_node() {
  local program=$1 name_nodes=$2 folder=$3 node=node$SLURM_NODEID devices=() numbers=() runs=() place name worst=0 status
  shift 3
  [[ $name_nodes == no ]] || node=$SLURMD_NODENAME
  # Only in this order are CUDA's numbers those of Slurm and nvidia-smi.
  export CUDA_DEVICE_ORDER=PCI_BUS_ID
  if [[ -v CUDA_VISIBLE_DEVICES ]]; then
    IFS=', ' read -ra devices <<<"${CUDA_VISIBLE_DEVICES/#NoDevFiles/}"
  elif name=$(nvidia-smi --query-gpu=index --format=csv,noheader); then
    read -d '' -ra devices <<<"$name"
  fi
  # Within a cgroup the job's GPUs are counted from 0, so the node's own numbers are taken from Slurm.
  IFS=, read -ra numbers <<<"${SLURM_STEP_GPUS:-}"
  ((${#numbers[@]} == ${#devices[@]})) || numbers=("${devices[@]}")
  if ((${#devices[@]} == 0)); then
    echo "$node has no GPU for this job; ask for some with --gpus-per-node." >&2
    return 3
  fi
  mkdir -p "$folder/$node" || return 2
  for place in "${!devices[@]}"; do
    # A device can be given by its UUID, which stays out of the results.
    name=gpu$place
    [[ ! ${numbers[place]} =~ ^[0-9]+$ ]] || name=gpu${numbers[place]}
    while (($(jobs -rp | wc -l) > 0 && 2 * $(jobs -rp | wc -l) + 2 > ${SLURM_CPUS_ON_NODE:-$(nproc)})); do sleep 0.2; done
    CUMEMLAB_REQUIRE_GPU=1 "$program" run --device "$place" -o "$folder/$node/$name" --no-report "$@" \
      &>>"$folder/$node/$name.log" &
    runs+=("$!:$name")
  done
  for name in "${runs[@]}"; do
    wait "${name%%:*}" && status=0 || status=$?
    ((status <= 1)) || echo "$node/${name#*:} exited with $status; see $folder/$node/${name#*:}.log" >&2
    ((status <= worst)) || worst=$status
  done
  return "$worst"
}

name_nodes=no
if [[ ${1:-} == --name-nodes ]]; then name_nodes=yes && shift; fi
if [[ ${1:-} == --help ]]; then usage && exit; fi
if [[ -z ${1:-} || $1 == -* || -z ${SLURM_JOB_ID:-} ]]; then usage >&2 && exit 2; fi
folder=$(realpath -m "$1")
shift
program=$(command -v "${CUMEMLAB:-cumemlab}") || {
  echo "There is no ${CUMEMLAB:-cumemlab}; put it in PATH, or name it in CUMEMLAB." >&2
  exit 2
}
program=$(realpath "$program")
judged_by=()
for ((i = 1; i <= $#; ++i)); do
  case ${!i} in
    --) break ;;
    --strict | --expected=*) judged_by+=("${!i}") ;;
    --expected) judged_by+=("${@:i:2}") ;;
  esac
done

measured=0 checked=0
srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --kill-on-bad-exit=0 --wait=0 \
  bash -c "$(declare -f measure_node); measure_node \"\$@\"" measure_node "$program" "$name_nodes" "$folder" "$@" ||
  measured=$?
"$program" check "$folder" "${judged_by[@]}" || checked=$?
for i in "${!judged_by[@]}"; do [[ ${judged_by[i]} != --strict ]] || unset 'judged_by[i]'; done
((checked == 2)) || "$program" report "$folder" "${judged_by[@]}" -o "$folder/report" || true

# A node that left no results must fail the job, though the check cannot see it.
if ((measured > 1)); then exit $((measured == 2 ? 2 : 3)); fi
exit $((checked > measured ? checked : measured))
