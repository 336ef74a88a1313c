#!/usr/bin/env bash
# Runs a command on N ranks, each on a host of its own that is made within this machine:
#
#   tests/hosts.sh -n 8 python benchmarks/scattered.py 4e7
#
# The hosts share their files and cores. Each has its own name, shared memory and network
# namespace, so that MPI must use TCP. Their network leads nowhere else, and ends with the job.
# It needs root, iproute2 and MPICH's mpiexec.
set -euo pipefail
self=$(realpath "$0") subnet=192.168.17

case ${1:-} in
  -x) # Hydra starts its proxies by `ssh -x HOST WORDS`, and this script stands in for ssh.
    exec ip netns exec "$2" unshare --uts --ipc --mount "$self" --boot "${@:2}"
    ;;
  --boot)
    hostname "$2"
    mount -t tmpfs shm /dev/shm
    exec sh -c "exec ${*:3}"
    ;;
  --wire)
    mount -t tmpfs run /run # where `ip` keeps the names of namespaces
    ip link set lo up
    ip link add hub up type bridge
    ip address add "$subnet.254/24" dev hub
    for k in $(seq "$2"); do
      ip netns add "node$k"
      ip link add "cable$k" master hub up type veth peer name eth0 netns "node$k"
      printf '%s\n' "link set lo up" "link set eth0 up" "address add $subnet.$k/24 dev eth0" |
        ip -netns "node$k" -batch -
    done
    exec mpiexec -launcher ssh -launcher-exec "$self" -localhost "$subnet.254" \
      -hosts "$(seq -s , -f node%g "$2")" -n "$2" "${@:3}"
    ;;
  -n)
    exec unshare --net --mount "$self" --wire "${@:2}"
    ;;
  *)
    echo "usage: $0 -n HOSTS COMMAND…" >&2
    exit 2
    ;;
esac
