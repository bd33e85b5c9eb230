#!/bin/bash
# Tunes a model as a Slurm job array, then merges the shards and builds the bundle in a job that
# waits for them. Prints that job's id; see docs/reference/recipes.md.
# Usage: slurm.sh SHARDS FOLDER OPTION... [-- LAST_OPTION...]
#
# Every run of opscope-gen gets each OPTION, and only the last each LAST_OPTION, such as -o or
# --baseline. FOLDER gets the caches, the logs and report.json, and all nodes must see it.
set -euo pipefail

submit() {
    local role=$1 log=$2 job
    shift 2
    # Timing needs cores, caches and memory that nothing else is using. In --output, % is special.
    job=$(sbatch --parsable --exclusive --nodes=1 --job-name="opscope-$role" \
        --output="${folder//%/%%}/$log.log" "$@" "$0" "--$role" "${arguments[@]}") || return
    echo "${job%%;*}"
}

submit_all() {
    local array
    mkdir -p "$folder"
    (umask 077 && mkdir -p "$folder/cache" "$folder/shards")
    array=$(submit shard shard-%a --array="1-$shards")
    submit merge merge --dependency="afterok:$array" --kill-on-invalid-dep=yes
}

# It starts from the merged cache, so that a later run tunes only what is new.
tune_shard() {
    export OPSCOPE_CACHE_DIR=$folder/shards/$SLURM_ARRAY_TASK_ID
    opscope-cache merge "$folder/cache"
    opscope-gen "${options[@]}" --shard "$SLURM_ARRAY_TASK_ID/$shards"
}

# With --cache-only, nodes of different kinds are an error, and not hours of tuning on this one.
merge_shards() {
    export OPSCOPE_CACHE_DIR=$folder/cache
    opscope-cache merge "$folder"/shards/*
    # The last report may be this run's baseline, and a run that fails must not replace it.
    opscope-gen "${options[@]}" "${last_options[@]}" --cache-only --json >"$folder/failed.json"
    mv "$folder/failed.json" "$folder/report.json"
}

# The jobs are this script again, with their role before the same arguments.
task=submit_all
case ${1-} in
--shard) task=tune_shard && shift ;;
--merge) task=merge_shards && shift ;;
esac
if [[ $# -lt 3 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "Usage: $0 SHARDS FOLDER OPTION... [-- LAST_OPTION...]" >&2
    exit 2
fi
arguments=("$@") shards=$1 folder=$2 options=()
shift 2
while [[ $# -gt 0 && $1 != -- ]]; do
    options+=("$1")
    shift
done
last_options=("${@:2}")
"$task"
