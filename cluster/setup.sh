#!/usr/bin/env bash
# Installs the project on a node, and gives the node's shells the cluster's defaults.
# Usage: setup.sh [NAME=VALUE]...
set -euo pipefail

project=$(cd "$(dirname "$0")/.." && pwd)
venv=$HOME/fewshot-venv
defaults=$HOME/.fewshot-defaults

# A lab's machines may share one home folder.
exec 9>"$project/.setup-lock"
flock 9

"${PYTHON:-python3}" -m venv "$venv"
# Or a module that has since been removed would be installed again.
rm -rf "$project/build"
"$venv/bin/python" -m pip install --quiet "$project[cluster]"

settings=(
  FEWSHOT_ADDRESS=auto
  "FEWSHOT_DATA=$HOME/data"
  # Only the head would get it.
  FEWSHOT_DOWNLOAD=0
  "MLFLOW_TRACKING_URI=sqlite:///$HOME/mlflow.db"
  MLFLOW_DISABLE_TELEMETRY=true
  MLFLOW_MODEL_CATALOG_URI=
  MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
  RAY_AUTH_MODE=token
  RAY_USAGE_STATS_ENABLED=0
  # With no valid address, Ray does not even report that reporting is off.
  RAY_USAGE_STATS_REPORT_URL=off
  "$@"
)
{
  printf 'export PATH=%q:"$PATH"\n' "$venv/bin"
  printf 'export %q\n' "${settings[@]}"
} >"$defaults"

line='. ~/.fewshot-defaults'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
