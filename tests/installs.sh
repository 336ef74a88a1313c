#!/usr/bin/env bash
# Installs the committed tree from a manylinux wheel, an sdist and a git URL, and runs both sciences
# from each, away from the checkout.
source "$(dirname "$0")/scratch.sh"

"$python" -c 'import numpy as np; np.save("points.npy", np.random.default_rng(0).random((2000, 3)))'
git clone -q "$repository" source
"$python" -m build --sdist --outdir . source >build.log
"$python" -m pip wheel -q --no-deps ./source
PATH=$(dirname "$python"):$PATH "$python" -m auditwheel repair -w manylinux ./*.whl 2>>build.log

for origin in manylinux/*manylinux*.whl ./*.tar.gz "git+file://$scratch/source"; do
  rm -rf site ./*.toml
  "$python" -m pip install -q --no-deps --no-cache-dir --target site "$origin"
  # -S keeps an editable install among the libraries from taking over.
  distpairs() { PYTHONPATH="$scratch/site:$libraries" "$python" -S -m distpairs "$@" >>run.log; }
  distpairs examples core-shell
  distpairs run core-shell.toml --points 2000 --devices cpu
  distpairs scatter --shape sphere:radius=10 --points 500 --devices cpu -o sphere.h5
  distpairs wtheta mock:clustered:2000 --randoms mock:even:4000 --bins log:0.5:5:4 --devices cpu -o w.h5
  distpairs xi points.npy --box 1 --bins log:0.02:0.2:4 --devices cpu -o xi.h5
  diff -r source/kernels site/distpairs/kernels
  echo "installs and runs: ${origin##*/}"
done
