#!/bin/sh
# The first process of a machine, in mount, PID, UTS and IPC namespaces of its own. When it ends, the kernel ends the
# machine's other processes and drops its mounts.
#
# Arguments: the hostname, the systemUUID, the kubelet program, and then pairs of a hierarchy and the machine's cgroup.
set -eu
[ $$ = 1 ] || { echo "This script must run in namespaces of its own: see machine.py." >&2; exit 1; }
hostname=$1 uuid=$2 kubelet=$3
shift 3
echo "$hostname" > /proc/sys/kernel/hostname

# Gives the machine empty folders wherever the kubelet and containerd keep their state.
for folder in /run /var/lib /var/log /sys/class; do
    mount -t tmpfs machine $folder
done
mkdir -p /sys/class/net /sys/class/dmi/id
echo "$uuid" > /sys/class/dmi/id/product_uuid

# A kubelet changes these settings for the whole kernel, so it gets plain files in their place.
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    copy=/run/$(basename $setting)
    cat /proc/sys/$setting > "$copy"
    mount --bind "$copy" /proc/sys/$setting
done

# Joins the machine's cgroups, and shows each as the root of its hierarchy, so that the kubelet touches no other.
mkdir /run/cgroup
while [ $# -gt 0 ]; do
    echo $$ > "$2/cgroup.procs"
    mount --bind "$2" /run/cgroup
    umount "$1"
    mount --move /run/cgroup "$1"
    shift 2
done

# The loop restarts the kubelet, as systemd would. On cgroup v2, only a cgroup without processes can have containers
# below it, so the machine's own processes move aside first.
exec unshare --cgroup sh -euc '
    if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
        mkdir /sys/fs/cgroup/system
        echo $$ > /sys/fs/cgroup/system/cgroup.procs
    fi
    containerd --config=containerd.toml --log-level=warn &
    until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
    ctr --namespace=k8s.io images import image.tar
    while true; do "$0" --config=kubelet.json --kubeconfig=kubeconfig --cloud-provider=external || sleep 1; done
' "$kubelet"
