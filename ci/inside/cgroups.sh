# shellcheck shell=bash
# Nests cgroups under the caller's, on v1 and v2. Each function takes the directory of the mounts first.

# Prints the v1 hierarchies that Slurm uses, such as "cpu,cpuacct"; nothing on a v2 host.
v1_hierarchies() {
  grep -qE '^[0-9]+:([^:]*,)?memory[,:]' /proc/self/cgroup || return 0
  cut -d: -f2 /proc/self/cgroup | grep -E '(^|,)(cpu|cpuacct|cpuset|memory|devices|freezer)(,|$)'
}

cgroup_roots() {
  local hierarchy
  [[ -n $(v1_hierarchies) ]] || echo "$1"
  for hierarchy in $(v1_hierarchies); do echo "$1/$hierarchy"; done
}

mount_cgroups() {
  local hierarchy controller
  if [[ -z $(v1_hierarchies) ]]; then
    mount -t cgroup2 none "$1"
    return
  fi
  mount -t tmpfs -o mode=755 none "$1"
  for hierarchy in $(v1_hierarchies); do
    mkdir "$1/$hierarchy"
    mount -t cgroup -o "$hierarchy" none "$1/$hierarchy"
    for controller in ${hierarchy//,/ }; do [[ -e $1/$controller ]] || ln -s "$hierarchy" "$1/$controller"; done
  done
}

# Moves the calling shell into a child cgroup called $2.
join_cgroup() {
  local root file
  for root in $(cgroup_roots "$1"); do
    mkdir -p "$root/$2"
    if [[ -e $root/tasks && -e $root/cpuset.cpus ]]; then
      for file in cpuset.cpus cpuset.mems; do cat "$root/$file" >"$root/$2/$file"; done
    fi
    echo "$BASHPID" >"$root/$2/cgroup.procs"
  done
}

remove_cgroup() {
  local root
  for _ in {1..100}; do
    local left=
    for root in $(cgroup_roots "$1"); do
      [[ -d $root/$2 ]] || continue
      # A suspended job's tasks cannot die while v1's freezer holds them.
      find "$root/$2" -name freezer.state -exec sh -c 'echo THAWED >"$1"' - {} \; 2>/dev/null || true
      find "$root/$2" -depth -type d -delete 2>/dev/null || left=yes
    done
    [[ -n $left ]] || return 0
    sleep 0.1
  done
  echo "cluster: cgroup $2 is still in use" >&2
}

move_processes() {
  local pid pids
  mapfile -t pids <"$1/cgroup.procs"
  for pid in "${pids[@]}"; do echo "$pid" 2>/dev/null >"$2/cgroup.procs" || true; done
}

# v2 gives controllers to children only if the parent holds no process: $1's wait in the leaf $2.
delegate() {
  local controllers
  controllers=$(sed 's/[^ ]\+/+&/g' "$1/cgroup.controllers")
  for _ in {1..50}; do
    if echo "$controllers" 2>/dev/null >"$1/cgroup.subtree_control"; then return 0; fi
    mkdir -p "$1/$2"
    move_processes "$1" "$1/$2"
  done
  echo "cluster: cannot give the cgroup controllers ($controllers) to a child cgroup" >&2
  return 1
}

# On v2, prepares the caller's cgroup for the child $2; restore_caller undoes that after the last child.
make_room() {
  mkdir "$1/$2"
  grep -qw memory "$1/cgroup.subtree_control" || delegate "$1" "rightsize-ci.callers"
}

restore_caller() {
  [[ -d $1/rightsize-ci.callers ]] || return 0
  if compgen -G "$1/rightsize-ci-*" >/dev/null; then return 0; fi
  local controllers
  controllers=$(sed 's/[^ ]\+/-&/g' "$1/cgroup.subtree_control")
  echo "$controllers" >"$1/cgroup.subtree_control"
  for _ in {1..50}; do
    move_processes "$1/rightsize-ci.callers" "$1"
    if rmdir "$1/rightsize-ci.callers" 2>/dev/null; then return 0; fi
  done
}
