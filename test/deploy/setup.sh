#!/usr/bin/env bash
# Installs what `npm run test:deploy` needs into .cache/, beside what test/aws/setup.sh has put there.
set -euo pipefail
root="$(cd "$(dirname "$0")/../.." && pwd)"
bash "$root/test/aws/setup.sh"
test -f "$root/.cache/deploy/installed" && exit
rm -rf "$root/.cache/deploy"
micromamba create --quiet --yes --prefix "$root/.cache/deploy" --override-channels --channel conda-forge \
  pulumi-core=3.125.0 opentofu terraform-provider-aws=6
touch "$root/.cache/deploy/installed"
