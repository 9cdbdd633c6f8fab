# Sourced by the other scripts. Installs what is missing, and says so first.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
umask 022

if [ "$(id -u)" = 0 ]; then
    # As root, the tests drop to an ordinary user, who must be able to run all of this.
    sudo="" python="${PYTHON:-/usr/bin/python3}" tools=/var/cache/profctl-dev
else
    sudo=sudo python="${PYTHON:-python3}" tools="$HOME/.cache/profctl-dev"
fi
export PROFCTL_DEV_TOOLS="${PROFCTL_DEV_TOOLS:-$tools}"

need_packages() {
    local missing=() package
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing Debian packages: ${missing[*]}" >&2
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# The argument is what to give pip: "." or ".[dev]".
need_venv() {
    "$python" -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    [ -x .venv/bin/pip ] || "$python" -m venv .venv
    local stamp
    stamp=".venv/installed-$( (pwd; echo "$1"; cat pyproject.toml) | cksum | tr -d ' ')"
    if [ ! -e "$stamp" ]; then
        echo "Installing $1 and its Python packages into .venv" >&2
        .venv/bin/pip install --quiet --disable-pip-version-check --editable "$1"
        touch "$stamp"
    fi
    .venv/bin/python -m compileall -q profctl
    PATH="$PWD/.venv/bin:$PATH"
}

# Root can cut a command off from the network. Test browsers also have offline prefs.
offline() {
    if unshare --net true 2>/dev/null; then
        unshare --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
    else
        "$@"
    fi
}

as_nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)

# If root runs a script in a checkout that an ordinary user cannot read, runs a copy's, and exits.
run_from_a_readable_copy() {
    if [ "$(id -u)" != 0 ] || "${as_nobody[@]}" test -r "$PWD/pyproject.toml"; then
        return
    fi
    echo "Using a copy, since an ordinary user cannot read $PWD" >&2
    copy="$(mktemp -d /var/tmp/profctl-checkout-XXXXXX)"
    trap 'rm -rf "$copy"' EXIT
    # The upgrade tests need git's history. Its config may hold a password.
    tar --create --exclude .venv --exclude .git/config . | tar --extract --directory "$copy"
    chmod -R a+rX "$copy"
    "$copy/$1" "${@:2}"
    exit
}

# run_tier MARKERS [PYTEST ARGS]. profctl must work without privileges, so under root only the
# tests marked `root` keep them, and the others run as `nobody`.
run_tier() {
    local markers="$1" programs="$PWD/.venv/bin:$PROFCTL_DEV_TOOLS/nodejs/bin"
    shift
    if [ "$(id -u)" != 0 ]; then
        PATH="$programs:$PATH" pytest -m "$markers" "$@"
        return
    fi
    home="$(mktemp -d)"
    trap 'rm -rf "$home"' EXIT
    chown 65534:65534 "$home"
    local as_root=0 as_user=0 none_selected=5
    offline env HYPOTHESIS_STORAGE_DIRECTORY="$home/root" PATH="$programs:$PATH" \
        pytest -m "root and ($markers)" "$@" || as_root=$?
    # After anything but a pass or a failed test, such as Ctrl-C, there is no point in going on.
    [ $as_root -le 1 ] || [ $as_root = $none_selected ] || return $as_root
    offline "${as_nobody[@]}" env HOME="$home" USER=nobody LOGNAME=nobody \
        HYPOTHESIS_STORAGE_DIRECTORY="$home/hypothesis" \
        PATH="$programs:/usr/local/bin:/usr/bin:/bin:/usr/sbin" \
        pytest -m "not root and ($markers)" "$@" || as_user=$?
    if [ $as_root = 1 ] || [ $as_user = $none_selected ]; then
        return $as_root
    fi
    return $as_user
}
