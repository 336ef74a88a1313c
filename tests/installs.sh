#!/usr/bin/env bash
# Installs the committed tree from a wheel, an sdist and a git URL, and runs both sciences from
# each, away from the checkout.
source "$(dirname "$0")/scratch.sh"

git clone -q "$repository" source
"$python" -m build --sdist --outdir . source >build.log
"$python" -m pip wheel -q --no-deps ./source

for origin in ./*.whl ./*.tar.gz "git+file://$scratch/source"; do
  rm -rf site ./*.toml
  "$python" -m pip install -q --no-deps --no-cache-dir --target site "$origin"
  # -S keeps an editable install among the libraries from taking over.
  distpairs() { PYTHONPATH="$scratch/site:$libraries" "$python" -S -m distpairs "$@" >>run.log; }
  distpairs examples core-shell
  distpairs run core-shell.toml --points 2000 --devices cpu
  distpairs scatter --shape sphere:radius=10 --points 500 --devices cpu -o sphere.h5
  distpairs wtheta mock:clustered:2000 --randoms mock:even:4000 --bins log:0.5:5:4 --devices cpu -o w.h5
  test -f site/distpairs/kernels/pairs/gpu/fine.cu
  echo "installs and runs: ${origin##*/}"
done
