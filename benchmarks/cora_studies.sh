#!/usr/bin/env bash
# Compares plain Cluster-GCN on one graph by partitioner, by q, and by depth with and without diagonal enhancement.
set -euo pipefail
run_study() { python "$(dirname "$0")/classification.py" "$graph" --set epochs=20 width=128 "$@"; }
graph=$1

run_study partitions=10 q=1 'cut_edges="drop"' --run 'partitioner="'{random,metis,louvain}'"'
run_study partitions=50 'cut_edges="drop"' --run 'partitioner="'{random,metis,louvain}'" q='{1,5}
run_study partitions=50 q=5 --run 'partitioner="'{random,metis,louvain}'"'
run_study partitions=10 q=2 'cut_edges="drop"' --run layers={2..8}' norm="'{row,diag}'"'
run_study partitions=10 q=2 'cut_edges="drop"' 'norm="diag"' residual=true --run layers={2..8}
