#!/usr/bin/env bash
# Lints all code, tests included, and type-checks lib/. .ci/run lists the packages that it needs.
set -euo pipefail
cd "$(dirname "$0")/.."
each() { git ls-files -z -- "$@"; }

npx tsc --noEmit
npx oxlint --deny-warnings
npx oxlint --deny-warnings --type-aware lib
each '*.ts' '*.js' '*.mjs' '*.cjs' | xargs -0 npx prettier --check
each '*.h' '*.cc' '*.c' | xargs -0 clang-format-19 --dry-run --Werror
# The Windows side needs its own headers: the prebuild check compiles it with -Wall -Wextra.
each 'native/*.cc' ':!native/os/windows' | xargs -0 -P 2 -I FILE clang-tidy-19 --quiet FILE -- \
  -std=c++17 -Wall -Wextra -DNAPI_DISABLE_CPP_EXCEPTIONS \
  -isystem node_modules/node-addon-api -isystem node_modules/node-api-headers/include
each '*.sh' .ci/run | xargs -0 shellcheck --severity=warning
each '*.php' | xargs -0 -n 1 php -l
node scripts/prebuilds/lint-workflows.mjs
