#!/bin/bash
# build_flatpak.sh FOLDER FIREFOX_FOLDER
# Builds org.mozilla.firefox offline, and installs it in FOLDER/system, for FLATPAK_SYSTEM_DIR.
# Its runtime has this machine's libraries, and the app has the permissions of Mozilla's.
set -euo pipefail
folder=$1 firefox=$2
export FLATPAK_SYSTEM_DIR=$folder/system
arch=$(flatpak --default-arch)
mkdir -p "$folder"/{system,work} && cd "$folder/work"

mkdir -p runtime/{files,usr/bin,usr/lib,usr/lib64,usr/share,usr/etc} app/files/{bin,lib}
programs=(/bin/sh /bin/mkdir /sbin/ldconfig)
cp -L "${programs[@]}" runtime/usr/bin
# ldd fails on a static program, and on a library that needs another of Firefox's.
{ ldd "${programs[@]}" "$firefox"/{firefox-bin,*.so} 2>/dev/null || true; } |
    grep -oP '(?<=\s)/(usr/)?lib\S+(?= \(0x)' | sort -u | xargs cp -Lt runtime/usr/lib
cp runtime/usr/lib/ld-linux* runtime/usr/lib64
cp -rL /etc/fonts runtime/usr/etc
cp -rL /usr/share/{fonts,mime} runtime/usr/share
printf '[Runtime]\nname=org.example.Platform\n' >runtime/metadata

cp -r "$firefox" app/files/lib/firefox
cat >app/files/bin/firefox <<'LAUNCHER'
#!/bin/sh
export TMPDIR="$XDG_CACHE_HOME/tmp"
exec /app/lib/firefox/firefox --name org.mozilla.firefox "$@"
LAUNCHER
chmod +x app/files/bin/firefox
printf '[Application]\nname=org.mozilla.firefox\nruntime=org.example.Platform/%s/master\n' \
    "$arch" >app/metadata
flatpak build-finish app --command=firefox --allow=devel --share=ipc --share=network \
    --socket=wayland --socket=fallback-x11 --persist=.mozilla --filesystem=xdg-download:rw \
    --device=all --own-name='org.mozilla.firefox.*' --env=MOZ_DBUS_APP_NAME=firefox

ostree init --repo=repository --mode=bare-user-only
flatpak build-export --disable-sandbox --runtime repository runtime
flatpak build-export --disable-sandbox repository app stable
flatpak remote-add --no-gpg-verify local repository
flatpak install --noninteractive local org.example.Platform org.mozilla.firefox
cd / && rm -rf "$folder/work"
