"""Debian's own kernel under qemu, where a test may change the kernel's settings."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tomllib
import uuid
from pathlib import Path

from support.tools import TOOLS, require

CHECKOUT = Path(__file__).parents[2]
HOST = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())
_QEMU = {
    "amd64": ("qemu-system-x86_64", "-cpu Nehalem", "ttyS0"),
    "arm64": ("qemu-system-aarch64", "-M virt -cpu max,pauth-impdef=on", "ttyAMA0"),
}
_MODULES = ("virtio*", "9p*", "netfs", "fscache", "overlay")
_SYSTEM = ("bash", "coreutils", "dash", "libgcc-s1", "libpam-modules", "libstdc++6", "python3")

# The guest sees the host's files through a layer in its own memory, and can write only to /out.
# That goes for /tmp too, since the checkout may be there.
_INIT = """#!/busybox sh
/busybox mkdir -p /bin /proc /host /layer /guest && /busybox --install -s /bin
mount -t proc proc /proc
depmod && modprobe -a virtio_pci 9pnet_virtio 9p overlay
share() { mount -t 9p -o "trans=virtio,msize=262144$3" "$1" "$2"; }
share host /host ,ro,cache=loose
mount -t tmpfs layer /layer && mkdir /layer/upper /layer/work && cp -a /sudo/. /layer/upper
mount -t overlay -o "lowerdir=/host$lower,upperdir=/layer/upper,workdir=/layer/work" root /guest
cd /guest && mkdir -p proc sys dev out host tmp var/tmp
mount -t proc proc proc && mount -t sysfs sys sys && mount -t devtmpfs dev dev
mkdir dev/shm dev/pts && mount -t devpts pts dev/pts && ln -s /proc/self/fd dev/fd
mount -t tmpfs shm dev/shm && chmod 1777 tmp && mount --bind /host host && share out out
rm -f .dockerenv etc/passwd etc/group etc/sudoers etc/pam.d/sudo && cp -r /settings/. etc
chown -R 0:0 usr/libexec/sudo usr/bin/sudo && chmod 4755 usr/bin/sudo
hostname guest && ip link set lo up && ulimit -Hn 524288 && cp /busybox .
exec switch_root /guest /busybox sh -c \\
    'env -i PATH=/usr/bin:/bin:/usr/sbin bash $0 >$0.log 2>&1; /busybox poweroff -f' /out/$order
"""
_SETTINGS = {
    "passwd": "root:x:0:0::/root:/bin/sh\ntester:x:1000:1000::/tmp/tester:/bin/sh\n"
    "visitor:x:1001:1001::/tmp/visitor:/bin/sh\n",
    "group": "root:x:0:\ntester:x:1000:\nvisitor:x:1001:\n",
    "hosts": "127.0.0.1 localhost guest\n",
    "sudoers": "Defaults use_pty\ntester ALL=(ALL) NOPASSWD: ALL\nvisitor ALL=(ALL) ALL\n",
    "pam.d/sudo": "auth required pam_deny.so\naccount required pam_permit.so\n"
    "session required pam_permit.so\n",
}


def folder_of(architecture):
    return TOOLS / f"guest-{architecture}"


def install(architecture):
    """A kernel and its first files. For another architecture, a system with Python too."""
    folder = folder_of(architecture)
    stamp = folder / hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:16]
    if stamp.exists():
        return
    print(f"Installing Debian's {architecture} kernel into {folder}", file=sys.stderr)
    work = folder / "work"
    shutil.rmtree(folder, ignore_errors=True)
    for part in ("lists/partial", "archives/partial"):
        (work / part).mkdir(parents=True)
    options = {"APT::Architecture": architecture, "APT::Architectures": architecture}
    options |= {"Dir::State": work, "Dir::Cache": work, "Dir::State::status": os.devnull}
    options |= {"APT::Sandbox::User": "root", "Debug::NoLocking": 1}
    apt = " ".join(shlex.quote(f"-o{name}={value}") for name, value in options.items())
    modules = " ".join(f"-o -name '{name}.ko*'" for name in _MODULES)

    def shell(script):
        subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=work, check=True)

    shell(f"""
        apt-get {apt} -qq update
        image=$(apt-cache {apt} depends linux-image-{architecture} | grep -o 'linux-image-[0-9].*')
        apt-get {apt} -qq download $image busybox-static sudo
        mkdir -p first/settings/pam.d && dpkg -x linux-image*.deb k && dpkg -x busybox*.deb b
        cp $(find b -name busybox -type f -executable) first/ && dpkg -x sudo*.deb first/sudo
        rm -r first/sudo/usr/share first/sudo/etc first/sudo/lib
        kept=first/lib/modules/$(basename k/boot/vmlinuz-* | cut -d- -f2-) && mkdir -p $kept
        cp $(find k -false {modules}) $kept
    """)
    for name, text in _SETTINGS.items():
        (work / "first/settings" / name).write_text(text)
    (work / "first/init").write_text(_INIT)
    shell("cd first && chmod +x init && find . | cpio -o -H newc --quiet -R 0:0 > ../../initrd")
    if architecture != HOST:
        project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
        wanted = " ".join(shlex.quote(each) for each in project["dependencies"])
        shell(f"""
            apt-get {apt} -qq install -d --no-install-recommends {" ".join(_SYSTEM)} sudo util-linux
            for package in archives/*.deb; do dpkg -x $package ../root; done
            {sys.executable} -m pip -q install --only-binary :all: --target ../packages {wanted} \\
                --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \\
                --python-version $(readlink ../root/usr/bin/python3 | cut -c7-)
            chmod -R a+rX ..
        """)
    shell("cp k/boot/vmlinuz-* ../kernel")
    shutil.rmtree(work)
    stamp.touch()


def run(script, out, *arguments, architecture=HOST, timeout=850):
    """Run a script as root, with `$PROFCTL` set. It finds `out` as /out, and the host as /host."""
    folder, (program, machine, console) = folder_of(architecture), _QEMU[architecture]
    is_foreign = architecture != HOST
    python = "python3" if is_foreign else sys.executable
    paths = f"/host{CHECKOUT}" + f":/host{folder}/packages" * is_foreign
    variables = [f"PROFCTL=env PYTHONPATH={paths} {python} -m profctl", "LANG=C.UTF-8"]
    words = ["env", *variables, "bash", f"/host{script}", *arguments]
    order = out / f"order-{uuid.uuid4()}"  # several guests may share the folder
    order.write_text(shlex.join(map(str, words)))
    out.chmod(0o777)
    shared = "local,security_model=none,multidevs=remap"
    boot = f"console={console} quiet panic=-1 mitigations=off tsc=reliable order={order.name}"
    subprocess.run(
        [
            *(require(program), *machine.split(), "-m", "3072", "-no-reboot", "-nodefaults"),
            *("-display", "none", "-serial", f"file:{order}.console"),
            *("-kernel", folder / "kernel", "-initrd", folder / "initrd"),
            *("-append", f"{boot} lower={folder / 'root' if is_foreign else '/'}"),
            *("-virtfs", f"{shared},path=/,mount_tag=host,readonly=on"),
            *("-virtfs", f"{shared},path={out},mount_tag=out"),
        ],
        check=True,
        timeout=timeout,
    )
    assert order.with_suffix(".log").exists(), order.with_suffix(".console").read_text()
    return order.with_suffix(".log").read_text()
