#!/bin/sh
# Install the last commit outside the checkout, from a wheel and from a git URL, and run the demo
# with each. It takes some minutes, so `make test` leaves it to `make test-install`.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
cd "$place"

"${PYTHON:-python3}" -m venv venv
PATH="$place/venv/bin:$PATH"
git clone --quiet "$root" clone
pip wheel --quiet --no-deps ./clone
cp -r clone/examples clone/constraints.txt .
rm -rf clone

for source in ./idsctl-*.whl "git+file://$root"; do
    pip install --quiet --constraint constraints.txt "$source"
    sh examples/demo.sh demo >demo.log 2>&1 || { cat demo.log; exit 1; }
    grep -q "password guessing" demo/report.html
    test -f venv/share/bash-completion/completions/idsctl
    echo "Installed from $source, the chain runs."
    pip uninstall --quiet --yes idsctl
    rm -r demo
done
