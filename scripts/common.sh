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
