#!/bin/bash
# Runs as the job at the site: starts a startd that joins the overlay pool.
# The site's workers need HTCondor installed. The exit code is that of the master.
set -eu

# These would make our master a child of the site's starter.
unset CONDOR_INHERIT CONDOR_PRIVATE_INHERIT

export DRONE_DIR="$PWD" CONDOR_CONFIG="$PWD/drone.conf"
export PATH="${PATH:-/usr/bin:/bin}:/usr/sbin"
mkdir -p log spool execute lock run

echo "Drone $TardisDroneUuid starts on $(uname -n)"
# Without this trap, the shell would make the master and all payloads ignore SIGINT.
(trap - INT QUIT && exec condor_master -f) &
master=$!

# A site that ends this job sends one of these signals, and later SIGKILL. On SIGTERM
# the master would wait for the payloads until that SIGKILL, and their schedds would
# then wait for the job lease. On SIGQUIT the master kills the payloads, so that they
# can start elsewhere at once, and the startd takes its ad out of the collector.
signals=(TERM INT HUP QUIT USR1 USR2 XCPU)
shut_down_fast() {
    trap "" "${signals[@]}"
    kill -QUIT "$master" || true
    wait "$master"
    exit 0
}
trap shut_down_fast "${signals[@]}"
wait "$master"
