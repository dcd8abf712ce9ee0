# Sourced by the scripts that install programs for tests, into the folder that is their first argument. They use the registries
# that npm, pip and micromamba are set up to use. A part that is already there, with the same list of packages, is left alone.
set -euo pipefail
umask 022
mkdir -p "${1:?usage: $0 FOLDER}"
root=$(realpath "$1")
[[ -O $root ]] || { echo "$root belongs to another user, who could replace the programs. Set TEST_PROGRAMS to a folder of yours." >&2; exit 1; }

# part NAME INSTALLER PACKAGE... fills $root/NAME. The tests link to the programs in its bin folder.
part() {
	local dir=$root/$1 installer=$2
	shift 2
	[[ -f $dir.done && $(<"$dir.done") == "$*" ]] && return
	echo "Installing $* into $dir"
	rm -rf "$dir" "$dir.done"
	"from_$installer" "$dir" "$@"
	echo "$*" >"$dir.done"
}

from_npm() { npm install --global --silent --no-fund --no-audit --prefix "$@"; }

# Debian's Python, since the one on PATH may lie in a home folder that other users cannot read.
from_pypi() {
	/usr/bin/python3 -m venv "$1"
	"$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

from_conda() { micromamba create --quiet --yes --always-copy --root-prefix "$root/.mamba" --channel conda-forge --prefix "$@"; }
