#!/bin/bash
# build_snapd_guest.sh FOLDER FIREFOX_FOLDER PYTHON REQUIREMENT...
# As root, builds a disk with Debian 13, systemd, AppArmor and snapd, and Ubuntu's kernel settings.
# There is no store to ask, so three snaps are made here: `core` from the system's own files,
# `snapd`, and `firefox` with the interfaces of Canonical's. The guest's first boot installs them.
set -euo pipefail
folder=$1 firefox=$2 python=$3
shift 3
root=$folder/root

mmdebstrap --quiet --variant=minbase --skip=check/signed-by \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --setup-hook='mkdir -p "$1/etc/initramfs-tools/conf.d"' \
    --setup-hook='printf "MODULES=list\nCOMPRESSLEVEL=1\n" >"$1/etc/initramfs-tools/conf.d/small"' \
    --setup-hook='printf "%s\n" virtio_pci virtio_blk ext4 >"$1/etc/initramfs-tools/modules"' \
    --include=linux-image-amd64,systemd-sysv,udev,dbus,dbus-user-session,apparmor,snapd,sudo \
    --include=python3,xvfb,libgtk-3-0t64,libasound2t64,libx11-xcb1,fonts-dejavu-core,procps \
    trixie "$root"
mv "$root"/boot/vmlinuz-* "$folder/kernel"
mv "$root"/boot/initrd.img-* "$folder/initrd"

snap_folder() { mkdir -p "$root/snaps/$1/meta" && cat >"$root/snaps/$1/meta/snap.yaml"; }

snap_folder core <<<'{name: core, version: "16", type: os}'
cp -al "$root"/{bin,etc,lib,lib64,sbin,usr} "$root/snaps/core"
(cd "$root/snaps/core" && mkdir -p dev home media mnt proc root run snap sys tmp usr/src \
    usr/lib/{firmware,modules} var/{lib/snapd,lib/extrausers,log,snap,tmp})

snap_folder snapd <<<'{name: snapd, version: "2.68", type: snapd}'
(cd "$root" && cp -al --parents usr/lib/snapd usr/bin/snap{,ctl} etc/apparmor.d snaps/snapd)

snap_folder firefox <<'YAML'
name: firefox
version: "1"
confinement: strict
apps:
  firefox:
    command: firefox.launcher
    environment: {HOME: $SNAP_USER_COMMON}
    slots: [dbus-daemon]
    plugs: [browser-sandbox, desktop, hardware-observe, home, network, opengl, x11]
plugs:
  browser-sandbox: {interface: browser-support, allow-sandbox: true}
slots:
  dbus-daemon: {interface: dbus, bus: session, name: org.mozilla.firefox}
YAML
mkdir -p "$root/snaps/firefox/usr/lib"
cp -r "$firefox" "$root/snaps/firefox/usr/lib/firefox"
printf '#!/bin/sh\nexec "$SNAP/usr/lib/firefox/firefox" "$@"\n' \
    >"$root/snaps/firefox/firefox.launcher"
chmod -R a+rX "$root/snaps/firefox"
chmod +x "$root/snaps/firefox/firefox.launcher"

"$python" -m pip -q install --only-binary :all: --python-version 3.13 --no-compile \
    --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 \
    --target "$root/usr/local/lib/python3.13/dist-packages" "$@"
chroot "$root" python3 -m compileall -q /usr/local/lib/python3.13/dist-packages || true

chroot "$root" useradd --create-home --shell /bin/bash tester
mkdir -p "$root"/{host,out,var/lib/systemd/linger}
touch "$root/var/lib/systemd/linger/tester"
echo 'tester ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/tester"
echo guest >"$root/etc/hostname"
echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
echo SNAP_REEXEC=0 >"$root/etc/environment"
printf 'kernel.perf_event_paranoid=4\nkernel.yama.ptrace_scope=1\n' >"$root/etc/sysctl.d/ubuntu.conf"
cat >"$root/etc/fstab" <<'FSTAB'
host /host 9p trans=virtio,msize=262144,ro,cache=loose 0 0
out /out 9p trans=virtio,msize=262144 0 0
FSTAB
cat >"$root/etc/systemd/system/order.service" <<'UNIT'
[Unit]
After=snapd.service user@1000.service
RequiresMountsFor=/host /out
SuccessAction=poweroff
FailureAction=poweroff

[Service]
ExecStart=/bin/sh -c 'bash /out/order >/out/order.log 2>&1'
UNIT
ln -s ../order.service "$root/etc/systemd/system/multi-user.target.wants/"
mke2fs -q -t ext4 -d "$root" "$folder/disk" 6G
rm -rf "$root"
