#!/usr/bin/env bash
# Installs what `npm run test:aws` needs into .cache/. Needs Linux, micromamba, a C++ toolchain with cmake and
# autoconf, and the project's own `npm install`. What is there already is kept.
set -euo pipefail
root="$(cd "$(dirname "$0")/../.." && pwd)"
cache="$root/.cache"

moto() {
  micromamba create --quiet --yes --prefix "$cache/moto" --override-channels --channel conda-forge \
    moto=5.1.22 antlr4-python3-runtime jsonpath-ng
}

# What Lambda runs.
node24() {
  micromamba create --quiet --yes --prefix "$cache/node24" --override-channels --channel conda-forge nodejs=24
}

ric() {
  mkdir -p "$cache/ric"
  cp "$root"/test/aws/runtime/package*.json "$cache/ric"
  (cd "$cache/ric" && npm ci --no-audit --no-fund --loglevel=error)
}

# It declares Node 22, so it stays out of the root install.
asl() {
  npm install --prefix "$cache/asl" --no-audit --no-fund --loglevel=error aws-local-stepfunctions@3.0.0
}

# The binary unpacks SST's components before it looks for anything online. Pointing it at a closed port keeps this
# the same with and without a network: it then fails, and the rest of `sst install` is done here.
sst() {
  mkdir -p "$cache/sst" && cd "$cache/sst"
  echo 'export default $config({ app: () => ({ name: "types", home: "aws" }), run: async () => {} });' > sst.config.ts
  local closed=http://127.0.0.1:9
  AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_REGION=us-east-1 AWS_ENDPOINT_URL=$closed \
    AWS_EC2_METADATA_DISABLED=true SST_TELEMETRY_DISABLED=1 DO_NOT_TRACK=1 SST_SKIP_DEPENDENCY_CHECK=1 SST_NO_BUN=1 \
    NPM_CONFIG_REGISTRY=$closed npm_config_registry=$closed HTTPS_PROXY=$closed HTTP_PROXY=$closed NO_PROXY= no_proxy= \
    XDG_CONFIG_HOME="$PWD/home" "$root/node_modules/.bin/sst" install --stage test > install.log 2>&1 || true
  test -f .sst/platform/version || { cat install.log; return 1; }
  (cd .sst/platform && npm install --ignore-scripts --no-audit --no-fund --loglevel=error)
  echo 'export {};' > .sst/types.generated.ts
  cp "$root/test/aws/stand-ins/sst-globals.txt" .sst/platform/config.d.ts
}

install() {
  test -f "$cache/$1/installed" && return
  rm -rf "${cache:?}/$1"
  "$1"
  touch "$cache/$1/installed"
}

mkdir -p "$cache"
jobs=()
for part in moto node24 ric asl sst; do
  install "$part" &
  jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job"; done
echo "Ready for npm run test:aws."
