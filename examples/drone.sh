#!/bin/sh
# Runs as the job at the site: starts a startd that joins the overlay pool.
# The site's workers need HTCondor installed.
set -eu

# These would make our master a child of the site's starter.
unset CONDOR_INHERIT CONDOR_PRIVATE_INHERIT

export DRONE_DIR="$PWD" CONDOR_CONFIG="$PWD/drone.conf"
export PATH="${PATH:-/usr/bin:/bin}:/usr/sbin"
mkdir -p log spool execute lock run

echo "Drone $TardisDroneUuid starts on $(uname -n)"
exec condor_master -f
