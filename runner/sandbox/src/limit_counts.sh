# shellcheck shell=sh
# Prints the kernel's counts for this container, as "CONTROLLER NAME COUNT", under either version
# of cgroups. It starts no process, since the container may have room for none.
while IFS=: read -r _ controllers path; do
    [ -n "$controllers" ] || own=$path
done </proc/self/cgroup

show() {
    [ -r "/sys/fs/cgroup/$2" ] || return 0
    while read -r line; do echo "$1 $line"; done <"/sys/fs/cgroup/$2"
}

show memory "$own/memory.events"
show memory memory/memory.oom_control
show pids "$own/pids.events"
show pids pids/pids.events
