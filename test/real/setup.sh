#!/usr/bin/env bash
# Installs what `npm run test:real` needs into .cache/. Needs Linux and micromamba. What is there already is kept.
set -euo pipefail
cache="$(cd "$(dirname "$0")/../.." && pwd)/.cache"

test -x "$cache/llama/bin/llama-server" ||
  micromamba create --quiet --yes --prefix "$cache/llama" --override-channels --channel conda-forge \
    'llama.cpp=9222=cpu*' gguf

test -d "$cache/mcp/node_modules/@modelcontextprotocol/server-everything" ||
  npm install --prefix "$cache/mcp" --no-audit --no-fund --loglevel=error \
    @modelcontextprotocol/server-everything@2026.8.31
