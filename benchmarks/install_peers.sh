#!/usr/bin/env bash
# Installs the servers that the benchmarks compare with. Needs Python 3.12 and Node 20+.
set -euo pipefail
peers=${PORTVAKT_PEERS:-$(dirname "$0")/../.cache/peers}
mkdir -p "$peers/node"
npm install --prefix "$peers/node" --no-audit --no-fund @modelcontextprotocol/server-filesystem@2026.8.31

python_peer() {
    "${3:-python3}" -m venv "$peers/$1"
    "$peers/$1/bin/pip" install --quiet "$2"
}
python_peer fastmcp 'fastmcp>=4,<5'
python_peer kairoseki kairoseki==0.2.3
python_peer contextforge 'mcp-contextforge-gateway[postgres]==1.1.0' python3.12
