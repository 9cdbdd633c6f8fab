#!/bin/bash
# What a user of Firefox's Snap does, in the guest with snapd. Each result goes to /out/NAME.*.
# Emulation is slow, so the interval and the timeouts are long.
set -x
export PATH=$PATH:/snap/bin DISPLAY=:1 PROFCTL_SYMBOL_SERVERS=
cd ~ || exit
settings=(--threads GeckoMain,glean.dispatcher --interval 100 --timeout 600)

step() {
    local name=$1
    shift
    "$@" >"/out/$name.json" 2>"/out/$name.err"
    echo $? >"/out/$name.status"
}
profctl=(python3 -m profctl)

# A profile as the Snap keeps it, beside one that an older install left.
own=~/snap/firefox/common/.mozilla/firefox
mkdir -p $own/own ~/.mozilla/firefox/old
printf '[General]\nStartWithLastProfile=1\n[Profile0]\nName=default\nIsRelative=1\nPath=own\nDefault=1\n' \
    >$own/profiles.ini
printf '[Install1]\nDefault=old\n[Profile0]\nName=default\nPath=old\n' >~/.mozilla/firefox/profiles.ini
cp /out/user.js $own/own
step setup "${profctl[@]}" setup --yes --json

Xvfb $DISPLAY -nolisten tcp &
until [ -e /tmp/.X11-unix/X1 ]; do sleep 1; done
stages=$own/own/sessionCheckpoints.json
rm -f $stages
firefox about:blank &
pid=$!
until grep -qs windows-restored $stages || ! kill -0 $pid; do sleep 5; done
step start "${profctl[@]}" start $pid "${settings[@]}" --json
step stop "${profctl[@]}" stop --timeout 600 --no-symbols -o /out/stop.gz --json
step start-sudo "${profctl[@]}" start $pid --sudo "${settings[@]}" --json
step stop-sudo "${profctl[@]}" stop --timeout 600 --no-symbols -o /out/stop-sudo.gz --json

# VS Code's terminal has this label.
signal=("${profctl[@]}" start $pid --backend signal --sampler off --timeout 600 --json)
step refused aa-exec -p vscode -- "${signal[@]}"
step status "${profctl[@]}" status --json
step way-round aa-exec -p vscode -- \
    systemd-run --user --pipe --same-dir -p KillMode=process "${signal[@]}"
kill -KILL $pid
wait $pid

launch=(--duration 90s --no-symbols --json -- firefox --headless about:blank)
step run-sudo "${profctl[@]}" run --sudo --fresh-profile "${settings[@]}" -o /out/run-sudo.gz "${launch[@]}"
step run "${profctl[@]}" run "${settings[@]}" -o /out/run.gz "${launch[@]}"
