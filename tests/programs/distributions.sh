# Runs as root in a guest: distributions.sh TARGET ROUNDS CASE...
# A case is a distribution and a way to record, such as ubuntu-run. For each, /out gets CASE.json
# (the profile), CASE.said (all that profctl printed) and CASE.facts. Emulation is some thirty times
# slower than a machine, so the intervals are longer than usual, and the target is nice: the
# guest has one CPU, which a busy sampler would otherwise get only when the target waits.
target=/tmp/timed_target
install "$1" $target
ROUNDS=$2
shift 2
install -d -o tester /tmp/tester
install -d -o visitor /tmp/visitor
# The host's /root and root's folders in its /tmp show through, and qemu may not read them.
sed -i 's#:/root:#:/tmp/guest-root:#' /etc/passwd && mkdir /tmp/guest-root && chmod 755 /tmp/guest-root
cd /tmp/tester || exit

as() { setpriv --reuid "$1" --regid "$1" --clear-groups env HOME="/tmp/$1" "${@:2}"; }
profctl() { as tester $PROFCTL "$@" --timeout 300; }
sampler() { local p words; for p in /proc/[0-9]*; do mapfile -d '' words 2>&- <"$p/cmdline" && [[ ${words[*]} = *sampler.daemon* ]] && echo "$p"; done; }
begin_target() {
    exec {lines}< <(echo lock 9000000 | as "$1" sh -c 'echo $$; exec nice "$0"' "$target")
    read -r pid <&$lines && read -r _ <&$lines
}
# A busy host starves the guest, so a recording lasts for some of the target's rounds, not for a time.
await_rounds() {
    local task name until=
    for task in /proc/$pid/task/*; do read -r name <"$task/comm" && [ "$name" = holder ] && break; done
    while [[ $(<"$task/status") =~ [[:space:]]voluntary_ctxt_switches:[[:space:]]*([0-9]+) ]]; do
        : "${until:=$((BASH_REMATCH[1] + 2 * ROUNDS))}" # the holder waits twice in each
        ((BASH_REMATCH[1] < until)) && sleep 0.5 || break
    done
}
record() {
    local said line recorder
    exec {said}< <(as tester sh -c 'echo $$; exec "$@"' sh $PROFCTL record "$@" --timeout 300 2>&1)
    read -r recorder <&$said
    while read -r line <&$said && echo "$line" && [[ $line != *Ctrl-C* ]]; do :; done
    await_rounds
    kill "$recorder"
    cat <&$said
}
note_sampler() { while read -r line; do [[ $line =~ ^(Uid|CapEff) ]] && echo "$line"; done <"$(sampler)/status"; }

wrapper=(sh -c 'id -u >&2; echo lock 0 | nice "$0" >/dev/null; exit 7' "$target")
saving=(--no-symbols -o saved.json)
for case in "$@"; do
    case $case in
    debian-*) settings=(3 0) ;;
    ubuntu-*) settings=(4 1) ;;
    fedora-*) settings=(2 1) ;;
    esac
    echo "${settings[0]}" >/proc/sys/kernel/perf_event_paranoid
    echo "${settings[1]}" >/proc/sys/kernel/yama/ptrace_scope
    pid=
    case ${case#*-} in
    run) as tester $PROFCTL run --threads timed --interval 20ms --timeout 300 "${saving[@]}" -- "${wrapper[@]}" ;;
    plain-sudo-run) as tester sudo $PROFCTL run --threads timed --interval 20ms --timeout 300 "${saving[@]}" -- "${wrapper[@]}" ;;
    start) begin_target tester && record $pid --threads timed --interval 20ms "${saving[@]}" ;;
    sudo-record) begin_target tester && record $pid --threads timed --interval 20ms --sudo "${saving[@]}" ;;
    doctor) begin_target tester && profctl doctor $pid ;;
    sudo | plain-sudo)
        begin_target tester
        if [ "${case#*-}" = sudo ]; then
            profctl start $pid --threads timed --interval 20ms --sudo
        else
            as tester sudo $PROFCTL start $pid --threads timed --interval 20ms --timeout 300
        fi
        note_sampler >&3
        await_rounds
        profctl stop "${saving[@]}"
        ;;
    refused)
        begin_target visitor && as visitor $PROFCTL start $pid --threads timed --interval 20ms --sudo
        echo "status $?" $(echo /tmp/visitor/.local/state/profctl/recordings/*-*) >&3
        ;;
    firefox-*)
        flags=(--fresh-profile --threads GeckoMain,glean --interval 50ms --duration 20s --timeout 600)
        [ "${case##*-}" = sudo ] && flags+=(--sudo)
        as tester $PROFCTL run "${flags[@]}" "${saving[@]}" -- firefox-esr --headless about:blank
        ;;
    esac >"/out/$case.said" 2>&1 3>"/out/$case.facts"
    echo "samplers left: $(sampler)." >>"/out/$case.facts"
    [ -z "$pid" ] || kill -9 $pid
    if [ -e saved.json ]; then
        stat -c 'owner %U' saved.json >>"/out/$case.facts"
        cat saved.json >"/out/$case.json" && rm saved.json
    fi
    echo "$case done after $SECONDS s"
done
