# Sourced by scripts/run, scripts/test and .ci/run. Each step is idempotent.
# PYTHON chooses the interpreter of a new environment, and VENV its directory.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
venv=${VENV:-$root/.venv}
unset PYTHONDONTWRITEBYTECODE # otherwise every start recompiles the package

log_message() { printf 'set-up: %s\n' "$*" >&2; }
die() { log_message "$@"; exit 1; }
has_command() { command -v "$1" >/dev/null; }

run_as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif has_command sudo && { [ -t 2 ] || sudo -n true 2>/dev/null; }; then
        log_message "using sudo for: $*"
        sudo "$@"
    else
        return 1
    fi
}

apt_install() {
    has_command apt-get && run_as_root apt-get update -qq &&
        run_as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

find_python() {
    local python candidates=(python3.14 python3 python3.15)
    [ -z "${PYTHON:-}" ] || candidates=("$PYTHON")
    for python in "${candidates[@]}"; do
        # Resolve symlinks: this may be the Python of the active environment, which is about to be replaced.
        "$python" -c 'import os, sys; assert sys.version_info >= (3, 14)
print(os.path.realpath(sys.executable))' \
            2>/dev/null && return
    done
    die "browsercrawl needs Python 3.14 or later. Install it, or name it in PYTHON."
}

create_environment() {
    local python
    python=$(find_python) || exit
    log_message "making a Python environment in $venv"
    [ ! -e "$venv/pyvenv.cfg" ] || rm -rf "$venv"
    if has_command uv; then
        uv venv --quiet --python "$python" "$venv"
    else
        "$python" -c 'import ensurepip' 2>/dev/null || apt_install python3-venv ||
            die "this Python cannot make environments. On Debian or Ubuntu: apt-get install python3-venv"
        "$python" -m venv "$venv"
    fi
}

install_packages() {
    if has_command uv; then
        uv pip install --quiet --compile-bytecode --python "$venv" "$@"
    else
        "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
    fi || die "the Python packages could not be installed. Check the network and run this again."
}

# A stamp file holds the inputs of a step and is written last, so an interrupted step is repeated.
is_done() { [ "$(cat "$venv/.$1" 2>/dev/null)" = "$2" ]; }

set_up_python() {
    local checksum
    checksum=$(echo "$root ${PYTHON:-}" | cat - "$root/requirements.lock" "$root/pyproject.toml" | cksum)
    is_done installed "$checksum" && [ -x "$venv/bin/python" ] && return
    create_environment
    # Run in the checkout, because uv truncates the path of a constraints file at a space.
    (cd "$root" && install_packages --constraint requirements.lock --editable '.[console,postgresql,s3,video]')
    echo "$checksum" >"$venv/.installed"
}

set_up_test_tools() {
    is_done test-tools yes && return
    log_message "installing the test tools"
    (cd "$root" && install_packages --requirement requirements.lock)
    echo yes >"$venv/.test-tools"
}

# Succeeds if browsercrawl finds a Chromium that starts, and stores its path.
record_chromium_path() {
    local path
    path=$("$venv/bin/python" -I -c '
from browsercrawl.browser.launch import find_chromium
print(find_chromium(None))' 2>/dev/null) && "$path" --version >/dev/null 2>&1 &&
        echo "$path" >"$venv/.chromium"
}

set_up_chromium() {
    [ -n "${BROWSERCRAWL_BROWSER:-}" ] || [ -x "$(cat "$venv/.chromium" 2>/dev/null)" ] ||
        record_chromium_path && return
    log_message "no Chromium found; trying Playwright's download"
    if "$venv/bin/playwright" install --only-shell chromium; then
        record_chromium_path ||
            { run_as_root "$venv/bin/playwright" install-deps chromium && record_chromium_path; } && return
    fi
    log_message "trying Debian's package"
    apt_install chromium-headless-shell fonts-liberation && record_chromium_path && return
    log_message "Chromium could not be installed. Install it with your package manager (on Debian:" \
        "apt-get install chromium-headless-shell), or name its executable in BROWSERCRAWL_BROWSER."
    return 1
}

# Runs steps with their output on standard error, leaving standard input to the command that follows.
# A file lock serializes concurrent scripts.
set_up() {
    (
        ! has_command flock || flock 9
        for step; do "set_up_$step"; done
    ) 9<"$root/scripts/set-up.sh" </dev/null >&2
}
