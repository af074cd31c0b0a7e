#!/usr/bin/env bash
# Installs orbis_ray on a node, and gives its shells the variables in the arguments. It is safe to run again.
# Usage: setup.sh [NAME=VALUE ...]
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
venv=$HOME/.orbis/venv

[ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --constraint "$project/cluster/constraints.txt" --editable "${project}[text]"

{
  printf 'export PATH=%q:"$PATH"\n' "$venv/bin"
  for variable in RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true "$@"; do
    printf 'export %q\n' "$variable"
  done
} >~/.orbis/variables
grep -qxF '. ~/.orbis/variables' ~/.bashrc 2>/dev/null || printf '\n. ~/.orbis/variables\n' >>~/.bashrc
